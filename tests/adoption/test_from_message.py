import copy
import email
import email.policy
import subprocess
from email.header import Header
from email.message import EmailMessage, Message
from email.mime.application import MIMEApplication
from email.mime.message import MIMEMessage
from email.mime.multipart import MIMEMultipart
from email.mime.text import MIMEText
from email.utils import formataddr

import pytest
import trustme
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from mailq import InvalidMail, Mail, Queue
from tests.support.programs import need

BINARY = bytes(range(256))
POLICIES = [email.policy.compat32, email.policy.default]


def addressed(message, **headers):
    for name, value in ({"From": "app@sender.test", "To": "ann@example.org", "Subject": "Hi"} | headers).items():
        if value is not None:
            message[name.replace("_", "-")] = value
    return message


def wire(message):
    data = Mail.from_message(message).as_bytes()
    assert data.isascii() and b"\0" not in data and data.endswith(b"\r\n")
    assert all(len(line) <= 998 and b"\r" not in line and b"\n" not in line for line in data.split(b"\r\n"))
    return data


def sent(message):
    return email.message_from_bytes(wire(message), policy=email.policy.default)


def kinds(message):
    return [part.get_content_type() for part in message.walk()]


def modern():
    message = addressed(
        EmailMessage(), To='"Rivera, Ann" <ann@example.org>, Zoë <zoe@münchen.example>', Subject="Grüße"
    )
    message.set_content("Grüße\n.\nFrom here\n")
    message.add_alternative('<img src="cid:logo"> ' + "é" * 3000, subtype="html")
    message.get_payload(1).add_related(BINARY, "image", "png", cid="<" + "l" * 100 + "@sender.test>")
    message.add_attachment(BINARY, "application", "pdf", filename="Prüfbericht März.pdf")
    return message


def test_a_modern_message_arrives_whole_and_bcc_only_in_the_envelope(smtp):
    message = modern()
    message["Bcc"] = "audit@example.org"
    Mail.from_message(message).queue()
    Queue.work_all()
    (arrival,) = smtp.arrivals
    assert arrival.recipients == ["ann@example.org", "zoe@xn--mnchen-3ya.example", "audit@example.org"]
    assert b"audit" not in arrival.data and arrival.data.isascii()
    got = arrival.message
    assert kinds(got) == kinds(message)
    assert [address.display_name for address in got["To"].addresses] == ["Rivera, Ann", "Zoë"]
    assert got["Subject"] == "Grüße"
    assert got.get_body("plain").get_content().splitlines() == ["Grüße", ".", "From here"]
    assert "é" * 3000 in got.get_body("html").get_content()
    assert b"Content-ID: <" + b"l" * 100 in arrival.data
    (file,) = got.iter_attachments()
    assert (file.get_filename(), file.get_content()) == ("Prüfbericht März.pdf", BINARY)
    assert len(got.get_all("MIME-Version")) == len(got.get_all("Date")) == len(got.get_all("Message-ID")) == 1


def test_a_legacy_message_keeps_its_headers_and_charset():
    message = MIMEMultipart()
    addressed(
        message,
        From=formataddr(("Zoë Roy", "zoe@sender.test")),
        To=Header("Jürgen <j@example.org>", "utf-8"),
        Subject=Header("été " * 30 + "fin", "iso-8859-1"),
        Sender="Büro <office@sender.test>",
        X_Note="=?utf-8?q?caf=C3=A9?=",
        Message_ID="<mine@sender.test>",
        Date="Fri, 01 Jan 2027 10:00:00 +0000",
        References="<a@x.test>\n\t<b@x.test>",
    )
    message.attach(MIMEText("café", "plain", "iso-8859-1"))
    message.attach(file := MIMEApplication(BINARY))
    file["Content-Disposition"] = 'attachment; filename="März.bin"'
    got = sent(message)
    assert (got["From"], got["To"]) == ("Zoë Roy <zoe@sender.test>", "Jürgen <j@example.org>")
    assert got["Sender"].address.display_name == "Büro"
    assert (got["Subject"], got["X-Note"]) == ("été " * 30 + "fin", "café")
    assert (got["Message-ID"], got["References"]) == ("<mine@sender.test>", "<a@x.test> <b@x.test>")
    assert got.get_all("Date") == ["Fri, 01 Jan 2027 10:00:00 +0000"]
    text, file = got.iter_parts()
    assert (text.get_content(), text.get_content_charset()) == ("café", "iso-8859-1")
    assert (file.get_filename(), file.get_content()) == ("März.bin", BINARY)


def test_the_callers_message_is_unchanged_and_comes_out_the_same_each_time(smtp):
    message = modern()
    message["Bcc"] = "audit@example.org"
    before = copy.deepcopy(message)
    first, second = (Mail.queue_many([Mail.from_message(message)], key="run") for _ in range(2))
    assert first == second
    assert [part.items() for part in message.walk()] == [part.items() for part in before.walk()]
    assert message.get_boundary() is None


@pytest.mark.parametrize("policy", POLICIES)
@pytest.mark.parametrize(
    ("headers", "body", "content"),
    [
        (b"text/plain; charset=utf-8", "é\n".encode(), "é\r\n".encode()),
        (b"text/plain; charset=latin-1\nContent-Transfer-Encoding: 8bit", b"\xe9\n", b"\xe9\r\n"),
        (b"text/plain; charset=no-such", b"\xe9\n", b"\xe9\r\n"),
        (b"text/plain; charset=utf-16", "a\nb".encode("utf-16"), "a\nb".encode("utf-16")),
        (b"text/html", b"x" * 999 + b"\n", b"x" * 999 + b"\r\n"),
        (b"text/plain\nContent-Transfer-Encoding: quoted-printable", b"=41" * 400, b"A" * 400),
        (b"image/png\nContent-Transfer-Encoding: base64", b"QUJD" * 400, b"ABC" * 400),
        (b"image/png\nContent-Transfer-Encoding: binary", BINARY, BINARY),
        (b"application/json", b'{"a":\n1}', b'{"a":\n1}'),
        (b"text/plain", b"a\0b\n", b"a\0b\r\n"),
    ],
    ids=range(10),
)
def test_content_that_is_unfit_for_the_wire_is_encoded(policy, headers, body, content):
    raw = b"To: ann@example.org\nSubject: Gr\xc3\xbc\xc3\x9fe\nContent-Type: " + headers + b"\n\n" + body
    got = sent(email.message_from_bytes(raw, policy=policy))
    assert (got.get_payload(decode=True), got["Subject"]) == (content, "Grüße")


def test_text_that_was_never_given_a_charset_goes_as_utf8():
    message = addressed(Message())
    message.set_payload("Grüße €")
    assert sent(message).get_content() == "Grüße €"


def test_a_message_without_content_or_sender_gets_the_default_sender():
    got = sent(addressed(EmailMessage(), From=None))
    assert (got["From"], got.get_content()) == ("app@sender.test", "")


@pytest.mark.parametrize("policy", POLICIES)
def test_an_smime_signature_still_verifies(site, policy):
    openssl = need("openssl")
    trustme.CA().issue_cert("app@sender.test").private_key_and_cert_chain_pem.write_to_path("signer.pem")
    content = (
        b'Content-Type: multipart/mixed;\r\n\tboundary="in"\r\nX-Long: ' + b"word " * 30 + b"end\r\n\r\npreamble\r\n"
        b"--in\r\nContent-Type: text/plain\r\n\r\nFrom me, with a space \r\n\r\n--in--\r\n"
    )
    sign = [openssl, "smime", "-sign", "-signer", "signer.pem", "-to", "ann@example.org"]
    signed = subprocess.run(sign, input=content, capture_output=True, check=True).stdout
    data = wire(email.message_from_bytes(signed, policy=policy))

    def verify(data):
        return subprocess.run([openssl, "smime", "-verify", "-noverify"], input=data, capture_output=True)

    assert verify(data).stdout == content
    assert verify(data).returncode == 0
    assert verify(data.replace(b"From me", b"From us")).returncode != 0


def test_a_part_that_was_signed_in_code_goes_as_the_library_would_write_it():
    part = EmailMessage()
    part.set_content("Grüße\n", cte="quoted-printable", filename="Grüße.txt")
    message = addressed(MIMEMultipart("signed", protocol="application/pgp-signature"))
    message.attach(part)
    message.attach(signature := Message())
    signature["Content-Type"] = "application/pgp-signature"
    signature.set_payload("-----BEGIN PGP SIGNATURE-----\nabc\n")
    data = wire(message)
    assert b"\r\n" + part.as_bytes(policy=email.policy.SMTP) + b"\r\n--" in data
    assert b"\r\n-----BEGIN PGP SIGNATURE-----\r\nabc\r\n" in data


def test_a_signed_part_that_must_be_encoded_is_logged(caplog):
    message = addressed(MIMEMultipart("signed"))
    message.attach(email.message_from_bytes(b"Content-Type: text/plain; charset=utf-8\n\n\xc3\xa9"))
    assert next(sent(message).iter_parts()).get_content() == "é"
    assert "signature no longer holds" in caplog.text


@pytest.mark.parametrize("as_text", [False, True])
def test_an_attached_message_stays_a_message(as_text):
    raw = "Subject: Grüße\nFrom: Zoë <z@example.org>\nContent-Type: text/plain; charset=utf-8\n\nété\n".encode()
    part = MIMEMessage(email.message_from_bytes(raw))
    if as_text:
        part.set_payload(raw)
    message = addressed(MIMEMultipart())
    message.attach(part)
    inner = next(sent(message).iter_parts()).get_content()
    assert (inner["Subject"], inner["From"], inner.get_content()) == ("Grüße", "Zoë <z@example.org>", "été\r\n")


def test_a_delivery_report_is_kept_byte_for_byte():
    content = (
        b'Content-Type: multipart/report; boundary="b"\r\n\r\n--b\r\nContent-Type: message/delivery-status\r\n\r\n'
        b"Reporting-MTA: dns; x.test\r\n\r\nFinal-Recipient: rfc822; a@x.test\r\nAction: failed\r\n\r\n--b--\r\n"
    )
    assert wire(email.message_from_bytes(b"To: ann@example.org\r\n" + content)).endswith(content)


def test_content_that_holds_the_boundary_adds_no_part():
    message = addressed(MIMEMultipart(boundary="b"))
    message.attach(MIMEText(text := "one\r\n--b\r\nContent-Type: text/html\r\n\r\ntwo"))
    assert [part.get_content() for part in sent(message).iter_parts()] == [text]


def test_groups_are_opened_and_an_empty_one_is_no_recipient(smtp):
    message = addressed(MIMEText("x"), To="undisclosed-recipients:;", Cc="Team: a@example.org, b@example.org;")
    assert Mail.from_message(message).send().accepted == ["a@example.org", "b@example.org"]


def test_a_resent_message_goes_only_to_its_new_recipients(smtp):
    resent = {"Resent_From": "fw@sender.test", "Resent_To": "bo@example.org", "Resent_Bcc": "audit@example.org"}
    Mail.from_message(addressed(MIMEText("x"), To="Zoë <zoe@example.org>", **resent)).send()
    (arrival,) = smtp.arrivals
    assert (arrival.sender, arrival.recipients) == ("fw@sender.test", ["bo@example.org", "audit@example.org"])
    assert arrival.message.get_all("To") == ["Zoë <zoe@example.org>"]
    assert b"audit" not in arrival.data


def test_given_recipients_replace_those_in_the_headers(smtp):
    Mail.from_message(addressed(MIMEText("x"), Bcc="audit@example.org"), recipients=["bo@example.org"]).send()
    assert smtp.recipients == ["bo@example.org"]
    assert smtp.arrivals[0].message.get_all("To") == ["ann@example.org"]


@pytest.mark.parametrize(
    ("headers", "words"),
    [
        ({"To": "a@example.org; b@example.org"}, "Separate them with commas"),
        ({"To": "a@example.org b@example.org"}, "not a list of addresses"),
        ({"To": "a@"}, "'a@'"),
        ({"To": "Rivera, Ann <ann@example.org>"}, "quote a name"),
        ({"To": "(" * 5000}, "not a list of addresses"),
        ({"To": "a@example.org\nBcc: b@example.org"}, "line break"),
        ({"X_Note": "a\nBcc: b@example.org"}, "line break"),
        ({"X_Note": "=?utf-8?q?a=0ABcc:_b@example.org?="}, "line break"),
        ({"Content_Language": "de\nBcc: b@example.org"}, "line break"),
        ({"From": "a@example.org, b@example.org"}, "several From"),
        ({"Message_ID": "nonsense"}, "not a Message-ID"),
        ({"Content_Type": "text/plain; " + "x" * 80 + '="é"'}, "can't be written in ASCII"),
    ],
    ids=range(12),
)
def test_a_bad_header_is_refused_at_the_call(headers, words):
    with pytest.raises(InvalidMail, match=words):
        Mail.from_message(addressed(Message(), **headers))


def test_what_is_no_message_or_past_a_limit_is_refused(site):
    with pytest.raises(InvalidMail, match="message_from_bytes"):
        Mail.from_message(b"To: ann@example.org\n\nHi")
    endless = addressed(MIMEMultipart())
    endless.attach(endless)
    with pytest.raises(InvalidMail, match="nests"):
        Mail.from_message(endless)
    site.set(MAIL_MAX_SIZE="1kb")
    with pytest.raises(InvalidMail, match="MAIL_MAX_SIZE"):
        Mail.from_message(addressed(MIMEText("x" * 2000)))


@settings(max_examples=100, deadline=None, database=None, suppress_health_check=list(HealthCheck))
@given(st.text(), st.binary(), st.sampled_from(["base64", "binary"]))
def test_any_text_and_file_come_back(text, data, encoding):
    message = addressed(MIMEMultipart())
    message.attach(part := Message())
    part["Content-Type"] = "text/plain; charset=utf-8"
    part.set_payload(text.encode())
    message.attach(file := EmailMessage())
    file.set_content(data, "application", "octet-stream", cte=encoding)
    got_text, got_file = sent(message).iter_parts()
    assert got_text.get_payload(decode=True).splitlines() == text.encode().splitlines()
    assert got_file.get_content() == data


def test_a_header_set_to_none_is_left_out(smtp):
    message, part = MIMEMultipart(), MIMEText("Hi")
    message.attach(part)
    message["To"] = "ann@example.com"
    message["Cc"] = message["Subject"] = message["Content-Language"] = part["Content-ID"] = None
    Mail.from_message(message).send()
    assert smtp.recipients == ["ann@example.com"]
    assert b": None" not in smtp.arrivals[0].data
