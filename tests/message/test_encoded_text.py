"""Text that arrives encoded or folded, as the standard library and other mail hand it out."""

import email
import email.policy
from email.header import Header
from email.message import EmailMessage
from email.utils import formataddr

import pytest

from mailq import Address, InvalidMail, Mail

BASE = Mail().to("ann@example.org").text("Hello")
LONG = "Société Générale des Eaux Minérales de la Région Méditerranéenne"


def parsed(mail):
    return email.message_from_bytes(mail.as_bytes(), policy=email.policy.default)


def encoded(text):
    return Header(text, "utf-8", maxlinelen=1000).encode()


@pytest.mark.parametrize(
    "sender",
    [
        formataddr(("Café Zoë", "shop@example.org")),
        formataddr(("Café Zoë", "shop@example.org"), "iso-8859-1"),
        '"=?UTF-8?Q?Caf=C3=A9_Zo=C3=AB?=" <shop@example.org>',
        "=?utf-8?q?Caf=C3?=\r\n =?utf-8?q?=A9_Zo=C3=AB?=\r\n\t<shop@example.org>",
        "Café =?utf-8*fr?q?Zo=C3=AB?= <shop@example.org>",
        Address("shop@example.org", encoded("Café Zoë")),
    ],
)
def test_a_name(sender):
    assert parsed(BASE.from_(sender))["From"] == "Café Zoë <shop@example.org>"


def test_the_name_in_the_settings(site):
    site.set(MAIL_FROM_NAME=encoded("Café Zoë"))
    assert parsed(BASE)["From"] == "Café Zoë <app@sender.test>"


def test_a_subject_a_header_and_a_file_name():
    folded = Header(LONG, "utf-8").encode()
    assert "\n " in folded
    message = parsed(BASE.subject(f"Re: {folded}").header("X-Note", folded).attach(b"x", encoded("März.pdf")))
    (file,) = message.iter_attachments()
    assert (message["Subject"], message["X-Note"]) == (f"Re: {LONG}", LONG)
    assert (file.get_filename(), file.get_content_type()) == ("März.pdf", "application/pdf")


def test_a_header_that_programs_read_is_only_unfolded():
    mail = BASE.header("References", "<a@example.org>\r\n\t<b@example.org>").header("Message-ID", "\n <c@example.org>")
    message = parsed(mail.header("Sender", formataddr(("Zoë", "zoe@example.org"))))
    assert (message["References"], message["Message-ID"]) == ("<a@example.org> <b@example.org>", "<c@example.org>")
    assert message["Sender"] == "Zoë <zoe@example.org>"


@pytest.mark.parametrize(
    "text", ["=?nonsense?q?a?=", "=?utf-8?q?=FF?=", "=?hex?q?61?=", "a=?utf-8?q?b?=", "=?utf-8?b?a?="]
)
def test_what_only_looks_encoded_stays(text):
    assert parsed(BASE.subject(text))["Subject"] == text


def test_text_is_decoded_once():
    word = "=?utf-8?q?x?="
    message = EmailMessage()
    message["To"], message["Subject"] = "ann@example.org", encoded(word)
    for mail in (BASE.subject(encoded(word)), Mail.from_message(message)):
        assert parsed(mail)["Subject"] == word


def test_nothing_that_is_decoded_adds_a_header_or_a_recipient(smtp):
    line = "=?utf-8?q?a=0D=0ABcc=3A_eve=40example.org?="
    for step in (
        lambda: BASE.cc(f"{line} <bo@example.org>"),
        lambda: BASE.cc(Address("bo@example.org", line)),
        lambda: BASE.cc("bo@example.org\r\n eve@example.org"),
        lambda: BASE.cc(encoded("Ève <eve@example.org>")),
        lambda: BASE.header("X-Note", line),
        lambda: BASE.header("X-Note", "a\r\n \r\nBcc: eve@example.org"),
        lambda: BASE.attach(b"", line),
        lambda: BASE.subject("=?utf-7?q?+2AA-?="),  # a lone surrogate
    ):
        with pytest.raises(InvalidMail):
            step()
    name = 'Ève" <eve@example.org>, "Bo'
    mail = BASE.cc(f"{encoded(name)} <bo@example.org>").subject(line).header("X-Note", "a\r\n Bcc: eve@example.org")
    mail.send()
    (arrival,) = smtp.arrivals
    assert arrival.recipients == ["ann@example.org", "bo@example.org"]
    assert [(one.display_name, one.addr_spec) for one in arrival.message["Cc"].addresses] == [(name, "bo@example.org")]
    assert (arrival.message["Subject"], arrival.message["Bcc"]) == ("a Bcc: eve@example.org", None)
