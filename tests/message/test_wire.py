"""What the builder accepts comes back the same through the standard library's parser."""

import email
import email.policy
import re
from email.header import decode_header, make_header

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mailq import Address, InvalidMail, Mail
from tests.support.seeded import seeded

BASE = Mail().to("ann@example.org").subject("Hello")
TRICKS = [*" \t\"'\\,;:<>()@.=_%*\0\r\n", "  ", "=?", "?=", "=?utf-8?q?x?=", "é", "日本語", "😀", "a" * 70, "\r\n.\r\n"]
TEXT = st.lists(st.sampled_from(TRICKS) | st.text(max_size=6), max_size=12).map("".join)
LONG_TEXT = TEXT | st.builds(str.__mul__, TEXT, st.integers(2, 25))


def one_line(text):
    return re.sub("[\x00-\x1f\x7f-\x9f\u2028\u2029]", "", text)


def shown(text):
    """Unfolded, and with the one encoded word of TRICKS decoded where it stands apart."""
    word = re.escape("=?utf-8?q?x?=")
    text = re.sub("\r?\n[ \t]+", " ", text)
    return re.sub(rf"(?<!\S){word}([ \t]*{word})*(?!\S)", lambda run: "x" * run[0].count("x"), text, flags=re.ASCII)


def parsed(mail):
    data = mail.as_bytes()
    *lines, last = data.split(b"\r\n")
    assert last == b""
    assert all(len(line) <= 998 and not set(line) & set(b"\r\n\0") for line in lines)
    assert data.isascii()
    message = email.message_from_bytes(data, policy=email.policy.default)
    assert not any(part.defects for part in message.walk())
    return message


def shape(part):
    inner = f"[{', '.join(map(shape, part.iter_parts()))}]" if part.is_multipart() else ""
    return part.get_content_subtype() + inner


def raw(message, name):
    return dict(message.raw_items())[name]


@seeded(150)
@given(LONG_TEXT)
def test_any_subject(subject):
    expected = re.sub("\r\n|[\n\r\x0b\x0c\x1c-\x1e\x85\u2028\u2029]", " ", shown(subject))
    assert parsed(BASE.subject(subject).text(""))["Subject"] == expected


@seeded(100)
@given(st.sampled_from(["X", "X-Note", "X-" + "n" * 74]), LONG_TEXT.map(one_line))
def test_any_header_value(name, value):
    assert parsed(BASE.header(name, value))[name] == shown(value)


@seeded(150)
@given(st.lists(TEXT.map(lambda text: one_line(text)[:500].strip()), min_size=1, max_size=3))
def test_any_names(names):
    message = parsed(BASE.cc(Address(f"user{n}@example.org", name) for n, name in enumerate(names)))
    found = message["Cc"].addresses
    assert [one.addr_spec for one in found] == [f"user{n}@example.org" for n in range(len(names))]
    # This parser puts a space between adjacent encoded words of a name, against RFC 2047, and squeezes runs of them.
    assert ["".join(one.display_name.split()) for one in found] == ["".join(shown(name).split()) for name in names]
    for name in filter(None, names):
        phrase = raw(parsed(BASE.cc(Address("a@example.org", name))), "Cc").removesuffix("<a@example.org>")
        if "=?" in phrase:
            assert str(make_header(decode_header(phrase.replace("\r\n", "").strip()))) == shown(name)
        else:
            assert email.utils.parseaddr(phrase.replace("\r\n", "") + "<a@example.org>")[0] == shown(name)


@seeded(150)
@given(LONG_TEXT, st.none() | LONG_TEXT)
def test_any_bodies(text, html):
    message = parsed(BASE.text(text) if html is None else BASE.text(text).html(html))
    bodies = [part.get_content() for part in message.walk() if not part.is_multipart()]
    assert bodies == [re.sub("\r\n|\r|\n", "\r\n", body) for body in (text, html) if body is not None]


@seeded(150)
@given(TEXT.map(lambda text: one_line(text)[:255].strip()).filter(bool), st.binary(max_size=200))
def test_any_file(name, data):
    (part,) = parsed(BASE.attach(data, name=name)).iter_attachments()
    assert part["Content-Disposition"].params["filename"] == shown(name)
    assert part.get_payload(decode=True) == data


def test_encoded_words_are_short_and_apart_at_every_offset():
    for count in range(1, 90):
        subject = "a" * count + " été café " + "b" * 20 + " Zürich naïve"
        message = parsed(BASE.subject(subject))
        assert message["Subject"] == subject
        assert all(re.fullmatch(r"=\?utf-8\?b\?[^?]{1,63}\?=", word) for word in raw(message, "Subject").split())


@pytest.mark.parametrize(
    "name",
    [
        "Accounts Payable, Northern Regional Office, Example Manufacturing and Logistics Ltd",
        "Société Générale des Eaux Minérales de la Région Méditerranéenne",
    ],
)
def test_a_long_name_stays_one_address(name):
    (address,) = parsed(BASE.cc(f'"{name}" <ap@example.org>'))["Cc"].addresses
    assert (address.display_name, address.addr_spec) == (name, "ap@example.org")


@pytest.mark.parametrize("text", ["a\nBcc: x@example.org", "a\rb", "a\u2028b", "a\ud800"])
def test_no_value_can_start_a_header(text):
    for step in (
        lambda: BASE.header("X-Note", text),
        lambda: BASE.header(text, "value"),
        lambda: BASE.to(Address("a@example.org", text)),
        lambda: BASE.attach(b"", name=text),
        lambda: BASE.attach(b"", content_type=f"text/{text}"),
        lambda: BASE.embed(b"", cid=text),
    ):
        with pytest.raises(InvalidMail):
            step()


def test_headers_that_programs_read_stay_literal():
    url = "<https://example.org/u/" + "a" * 120 + ">"
    mail = BASE.header("List-Unsubscribe", url).header("Sender", "Roy, Zoë <z@example.org>")
    assert f"\r\nList-Unsubscribe: {url}\r\n".encode() in mail.as_bytes()
    assert str(parsed(mail)["Sender"].address) == '"Roy, Zoë" <z@example.org>'
    assert raw(parsed(BASE.header("List-Id", "Café <news.example.org>")), "List-Id").endswith("?= <news.example.org>")
    with pytest.raises(InvalidMail, match="percent-encode"):
        BASE.header("List-Unsubscribe", "<https://example.org/é>")


def test_date_and_message_id_are_there_once():
    message = parsed(BASE)
    assert message["Date"].datetime.tzinfo
    assert re.fullmatch(r"<[\w-]+@sender\.test>", message["Message-ID"])
    own = parsed(BASE.header("date", "Fri, 01 Jan 2027 09:00:00 +0000").header("Message-ID", "<own@example.org>"))
    assert own.get_all("Date") + own.get_all("Message-ID") == ["Fri, 01 Jan 2027 09:00:00 +0000", "<own@example.org>"]


def test_a_mail_to_bcc_alone_names_nobody():
    mail = Mail.bcc("hidden@example.org").text("Hello")
    assert parsed(mail)["To"] == "undisclosed-recipients:;"
    assert b"hidden" not in mail.as_bytes()


def test_a_long_line_of_html_is_folded_and_comes_back():
    html = "<p>" + "word " * 1000 + "</p>"
    assert parsed(BASE.html(html)).get_content() == html


@pytest.mark.parametrize("name", ["Prüfbericht März.pdf", "報告" * 20 + ".xlsx"])
def test_a_file_name_is_given_in_the_new_form_and_the_old(name):
    (part,) = parsed(BASE.attach(b"data", name=name)).iter_attachments()
    assert "filename*" in raw(part, "Content-Disposition")
    assert 'name="=?utf-8?b?' in raw(part, "Content-Type")
    assert part.get_filename() == part["Content-Type"].params["name"] == name


def test_an_attached_page_is_no_body():
    message = parsed(BASE.text("See the report").attach("<p>é</p>".encode(), name="report.html"))
    (part,) = message.iter_attachments()
    assert (part.get_content_disposition(), part.get_content()) == ("attachment", "<p>é</p>")
    assert message.get_body().get_content() == "See the report"


def test_the_structure_is_the_one_that_clients_expect():
    mail = BASE.attach(b"%PDF", name="a.pdf").embed(b"png", cid="logo", name="logo.png")
    message = parsed(mail.html('<img src="cid:logo">').text("Hello"))
    assert shape(message) == "mixed[alternative[plain, related[html, png]], pdf]"
    assert [part["Content-ID"] for part in message.walk() if part["Content-ID"]] == ["<logo>"]
    assert shape(parsed(mail.text("Hello"))) == "mixed[plain, pdf, png]"


@pytest.mark.parametrize(("content", "expected"), [("Hi", "rfc822[plain]"), ("Café", "octet-stream")])
def test_an_attached_mail_is_never_encoded_under_its_own_type(content, expected):
    (part,) = parsed(BASE.attach(f"Subject: x\n\n{content}\n".encode(), name="old.eml")).iter_attachments()
    assert shape(part) == expected
