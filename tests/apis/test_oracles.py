"""The drivers against what others wrote: moto for SES, and django-anymail's requests for the same mail."""

import json
import urllib.request
from base64 import b64decode
from datetime import UTC, datetime, timedelta

import botocore.session
import pytest
from moto.core import DEFAULT_ACCOUNT_ID
from moto.server import ThreadedMotoServer
from moto.ses.models import ses_backends

from mailq import DeliveryError, Mail, Queue
from tests.apis.lookalikes import KEY, LOOKALIKES, Reply, parsed, values_of
from tests.support.sending import mail, standing

REGION = "eu-north-1"


@pytest.fixture
def moto():
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    url = f"http://127.0.0.1:{server.get_host_and_port()[1]}"
    yield url
    check_signatures(url, False)
    server.stop()


def check_signatures(url, on):
    """moto takes the number of calls that it should still let pass."""
    request = urllib.request.Request(
        f"{url}/moto-api/reset-auth", b"0" if on else b"inf", {"Content-Type": "text/plain"}
    )
    urllib.request.urlopen(request).close()


def test_moto_takes_a_mail_that_is_signed_with_aws_usual_credentials(site, moto, monkeypatch):
    session = botocore.session.Session()
    session.set_credentials("made-up", "made-up")
    iam, ses = (session.create_client(name, REGION, endpoint_url=moto) for name in ("iam", "sesv2"))
    ses.create_email_identity(EmailIdentity="sender.test")
    iam.create_user(UserName="mailq")
    policy = {"Version": "2012-10-17", "Statement": [{"Effect": "Allow", "Action": "*", "Resource": "*"}]}
    iam.put_user_policy(UserName="mailq", PolicyName="send", PolicyDocument=json.dumps(policy))
    key = iam.create_access_key(UserName="mailq")["AccessKey"]
    check_signatures(moto, True)
    for name, value in {"ENDPOINT_URL": moto, "REGION": REGION, "ACCESS_KEY_ID": key["AccessKeyId"]}.items():
        monkeypatch.setenv(f"AWS_{name}", value)

    def send(secret, one):
        monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", secret)
        site.set(MAIL_DRIVER="ses")
        return one.send()

    receipt = send(key["SecretAccessKey"], mail("a").bcc("b@example.org").subject("Grüße").tag("receipt"))
    sent = ses_backends[DEFAULT_ACCOUNT_ID][REGION].sent_messages[-1]
    assert (receipt.reply, set(sent.destinations)) == (f"accepted as {sent.id}", {"a@example.org", "b@example.org"})
    assert parsed(sent.raw_data.encode())["Subject"] == "Grüße"
    with pytest.raises(DeliveryError, match=r"was not sent: HTTP 403.*Check the AWS credentials"):
        send("mistyped", mail("a"))


def test_without_credentials_mail_waits_and_renewed_ones_are_used(site, serve, monkeypatch, tmp_path):
    server = serve("ses")
    site.set(MAIL_API_KEY=None)
    job_id = mail("a").queue()
    Queue.work_all()
    assert standing(job_id) == {("waiting", 0)} and "found no AWS credentials" in Queue.job(job_id).error

    def give(token):  # they end so soon that each use renews them
        ends = (datetime.now(UTC) + timedelta(minutes=1)).isoformat()
        fields = {"AccessKeyId": "AKIAMADEUP", "SecretAccessKey": KEY, "SessionToken": token, "Expiration": ends}
        (tmp_path / "role.json").write_text(json.dumps({"Version": 1, **fields}))

    (tmp_path / "AWS_CONFIG_FILE").write_text(f"[default]\ncredential_process = cat {tmp_path}/role.json\n")
    for token in ("first-session-token", "second-Vb7q2Lm9"):
        give(token)
        mail("b").send()
        assert server.calls[-1].headers["X-Amz-Security-Token"] == token
    server.script = [lambda call: Reply(403, f"The canonical string was {call.headers}")]
    with pytest.raises(DeliveryError, match="canonical") as caught:
        mail("b").send()
    assert "Vb7q2Lm9" not in str(caught.value)


ANYMAIL = """
import json, sys, django
from contextlib import suppress
from django.conf import settings
from django.core.mail import get_connection
key, urls = sys.argv[1], json.loads(sys.argv[2])
aws = {"endpoint_url": urls["ses"], "region_name": "eu-west-1"}
aws |= {"aws_access_key_id": "AKIAMADEUP", "aws_secret_access_key": key}
options = {"AMAZON_SES_CLIENT_PARAMS": aws, "POSTMARK_SERVER_TOKEN": key}
for name, path in {"mailgun": "/v3", "postmark": "", "sendgrid": "/v3", "resend": ""}.items():
    options |= {f"{name.upper()}_API_URL": urls[name] + path, f"{name.upper()}_API_KEY": key}
settings.configure(ANYMAIL=options)
django.setup()
from anymail.exceptions import AnymailError
from anymail.message import AnymailMessage
for name in urls:
    message = AnymailMessage(
        "Grüße", "Text", "Shop <app@sender.test>", ['"Doe, Zoë" <a@example.org>'], cc=["b@example.org"],
        bcc=["c@example.org"], reply_to=["help@sender.test"], headers={"X-Order": "7"}, tags=["receipt"],
    )
    message.attach_alternative("<p>Text</p>", "text/html")
    message.attach("März.pdf", b"%PDF", "application/pdf")
    with suppress(AnymailError):
        get_connection(f"anymail.backends.{name.replace('ses', 'amazon_ses')}.EmailBackend").send_messages([message])
"""
OWN = {"Message-ID", "X-PM-KeepID", "X-Tags", "custom_args", "Metadata", "tags"}  # how each labels its mail


def without_labels(value):
    if isinstance(value, dict):
        return {key: without_labels(one) for key, one in value.items() if key not in OWN}
    if isinstance(value, list):
        return [without_labels(one) for one in value if not (isinstance(one, dict) and one.get("Name") in OWN)]
    return value


def test_anymail_makes_the_same_requests(site, serve):
    one = Mail.from_("Shop <app@sender.test>").to('"Doe, Zoë" <a@example.org>').cc("b@example.org").bcc("c@example.org")
    one = one.reply_to("help@sender.test").subject("Grüße").text("Text").html("<p>Text</p>").header("X-Order", "7")
    servers = {}
    for name in reversed(LOOKALIKES):
        servers[name] = serve(name)
        one.attach(b"%PDF", "März.pdf").tag("receipt").send()
        servers[name].script = [Reply(400, {})]  # only the request matters
    site.python("-c", ANYMAIL, KEY, json.dumps({name: server.url for name, server in servers.items()}))

    for name in ("postmark", "sendgrid", "resend"):
        ours, theirs = servers[name].calls
        assert (ours.path, without_labels(ours.json)) == (theirs.path, without_labels(theirs.json))
    for name, header in (
        ("postmark", "X-Postmark-Server-Token"),
        *((n, "Authorization") for n in ("mailgun", "sendgrid", "resend")),
    ):
        assert len({call.headers[header] for call in servers[name].calls}) == 1

    ours, theirs = servers["mailgun"].calls  # Anymail uses the form with fields
    assert (ours.path, values_of(ours, "o:tag")) == (theirs.path + ".mime", values_of(theirs, "o:tag"))

    ours, theirs = servers["ses"].calls
    assert (ours.path, ours.json["Destination"].keys()) == (theirs.path, theirs.json["Destination"].keys())
    messages = [parsed(b64decode(call.json["Content"]["Raw"]["Data"])) for call in (ours, theirs)]
    for header in ("From", "To", "Cc", "Bcc", "Reply-To", "Subject", "X-Order"):
        assert messages[0][header] == messages[1][header]
