import logging
import os
import threading
import uuid
from unittest import mock

import botocore.session
import pytest
from moto.server import ThreadedMotoServer
from moto.sqs.models import Queue

REGION, ACCOUNT = "eu-west-1", "123456789012"


@pytest.fixture(scope="session")
def moto_url():
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    delete, lock = Queue.delete_message, threading.Lock()

    def delete_alone(queue, receipt):
        """moto rebuilds its list of messages with no lock, so one delete can undo another."""
        with lock:
            delete(queue, receipt)

    with mock.patch.object(Queue, "delete_message", delete_alone):
        yield f"http://127.0.0.1:{server.get_host_and_port()[1]}"
    server.stop()


@pytest.fixture(scope="session")
def aws_session():
    return botocore.session.Session()


class Sqs:
    """A queue on moto, as AWS's own client sees it."""

    def __init__(self, client, suffix="", **attributes):
        name = f"mail-{uuid.uuid4().hex}{suffix}"
        self.client, self.url = client, f"sqs://{REGION}/{ACCOUNT}/{name}"
        self.arn = f"arn:aws:sqs:{REGION}:{ACCOUNT}:{name}"
        self.http_url = client.create_queue(QueueName=name, Attributes=attributes)["QueueUrl"]

    def send(self, body):
        self.client.send_message(QueueUrl=self.http_url, MessageBody=body)

    def peek(self):
        found = self.client.receive_message(QueueUrl=self.http_url, MaxNumberOfMessages=10, VisibilityTimeout=0)
        return [message["Body"] for message in found.get("Messages", ())]

    def count(self):
        """Those in flight too."""
        found = self.client.get_queue_attributes(QueueUrl=self.http_url, AttributeNames=["All"])["Attributes"]
        return int(found["ApproximateNumberOfMessages"]) + int(found["ApproximateNumberOfMessagesNotVisible"])


@pytest.fixture
def aws(moto_url, aws_session, site, monkeypatch):
    """Points every AWS client at moto, with made-up credentials. Makes a client for a service."""
    for name in list(os.environ):
        if name.startswith("AWS_") or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    settings = {
        "ENDPOINT_URL": moto_url,
        "ACCESS_KEY_ID": "made-up",
        "SECRET_ACCESS_KEY": "made-up-secret",
        "EC2_METADATA_DISABLED": "true",
        "CONFIG_FILE": str(site.home / "no-aws-config"),
        "SHARED_CREDENTIALS_FILE": str(site.home / "no-aws-credentials"),
    }
    for name, value in settings.items():
        monkeypatch.setenv(f"AWS_{name}", value)
    return lambda service: aws_session.create_client(service, REGION, endpoint_url=moto_url)


@pytest.fixture
def new_sqs(aws):
    return lambda suffix="", **attributes: Sqs(aws("sqs"), suffix, **attributes)


@pytest.fixture
def sqs(new_sqs, site):
    """The site produces into this queue."""
    queue = new_sqs()
    site.set(QUEUE_URL=queue.url)
    return queue
