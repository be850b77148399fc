"""SMTP and a driver from outside the package pass the conformance suite, and a faulty driver loses nothing."""

import asyncio
import email
import email.policy

import pytest

from mailq import ConfigError, Queue
from mailq.drivers import DeliveryStatus, RecipientResult, Scope, Unreachable
from mailq.testing.driver_contract import DriverContract
from tests.support.sending import answering, mail, queue_numbered, standing, statuses


class ScriptedProvider:
    def __init__(self, smtp):
        self.smtp, self.settings = smtp, {"mail_host": "127.0.0.1", "mail_port": smtp.port}

    def delivered(self):
        return [(arrival.recipients, arrival.message) for arrival in self.smtp.arrivals]

    def refuse(self, address):
        self.smtp.script = answering("RCPT", "550 5.1.1 no such user", to=address)

    def defer(self, address):
        self.smtp.script = answering("RCPT", "450 4.2.0 later", to=address)

    def go_down(self):
        self.smtp.script = answering("CONNECT", "554 5.3.2 no service")

    def recover(self):
        self.smtp.script = None


class TestSmtp(DriverContract):
    @pytest.fixture
    def provider(self, smtp):
        return ScriptedProvider(smtp)


class MemoryProvider:
    def __init__(self):
        self.settings, self.mails, self.answers = {"mail_driver": f"{__name__}:MemoryDriver"}, [], {}

    def delivered(self):
        return self.mails

    def refuse(self, address):
        self.answers[address] = RecipientResult(DeliveryStatus.REFUSED, "unknown", Scope.RECIPIENT)

    def defer(self, address):
        self.answers[address] = RecipientResult(DeliveryStatus.DEFERRED, "later", Scope.RECIPIENT)

    def go_down(self):
        self.answers = None

    def recover(self):
        self.answers = {}


class MemoryDriver:
    provider = None

    async def send(self, submission):
        if (answers := self.provider.answers) is None:
            raise Unreachable("down")
        if accepted := [address for address in submission.recipients if address not in answers]:
            message = email.message_from_bytes(submission.as_bytes(), policy=email.policy.default)
            self.provider.mails.append((accepted, message))
        return dict.fromkeys(accepted, RecipientResult(DeliveryStatus.ACCEPTED)) | answers


class TestOutside(DriverContract):
    @pytest.fixture
    def provider(self, monkeypatch):
        monkeypatch.setattr(MemoryDriver, "provider", MemoryProvider())
        return MemoryDriver.provider


class Faulty:
    def __init__(self, settings):
        self.fault = settings.mail_username

    async def send(self, submission):
        if self.fault == "raises":
            raise ValueError("key=hunter2")
        return {} if self.fault == "forgets" else await asyncio.Event().wait()


@pytest.mark.parametrize("fault", ["raises", "forgets", "hangs"])
def test_a_driver_that_gives_no_result_leaves_the_mail_unknown(site, fault):
    site.set(MAIL_DRIVER=f"{__name__}:Faulty", MAIL_USERNAME=fault, MAIL_TIMEOUT=0.05)
    job_id = mail("a").queue()
    Queue.work_all()
    assert (standing(job_id), statuses(job_id)) == ({("waiting", 1)}, {"a": "unknown"})
    assert "hunter2" not in Queue.job(job_id).error


def test_a_driver_comes_from_an_entry_point_and_keeps_to_its_slots(site):
    site.write(
        "counting.py",
        """
        import asyncio

        class Counting:
            busy = 0

            async def send(self, submission):
                self.busy += 1
                await asyncio.sleep(0.01)
                print(self.busy)
                self.busy -= 1
        """,
    )
    site.write("counting-1.dist-info/METADATA", "Name: counting\nVersion: 1\n")
    site.write("counting-1.dist-info/entry_points.txt", "[mailq.drivers]\ncounting = counting:Counting\n")
    queue_numbered(12)
    site.set(MAIL_DRIVER="Counting", MAIL_CONNECTIONS=2)
    at_once = site.run("worker", "--drain").stdout.split()
    assert (len(at_once), max(at_once)) == (12, "2")


@pytest.mark.parametrize(("name", "words"), [("nowhere:Driver", "can't load"), ("json:JSONDecoder", "async def send")])
def test_a_driver_that_cannot_be_used_is_named(site, name, words):
    site.set(MAIL_DRIVER=name)
    with pytest.raises(ConfigError, match=words):
        mail("a").send()
