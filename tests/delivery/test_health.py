"""The judgements of `Health` that take too long to reach with a real clock."""

import asyncio

import pytest

from mailq.delivery import breaker as module
from mailq.delivery.breaker import Health
from mailq.drivers.base import Kind, RecipientResult
from mailq.runtime.app import current

ACCEPTED = RecipientResult(Kind.ACCEPTED, "250 ok")
DOWN = RecipientResult(Kind.DOWN, "no connection")
THROTTLED = RecipientResult(Kind.THROTTLED, "450 rate limit")
GONE = RecipientResult(Kind.REFUSED, "550 5.1.1 no such user", particular=True)


class Clock:
    seconds = 1000.0

    def monotonic(self):
        return self.seconds

    def now(self):
        return round(self.seconds * 1000)


@pytest.fixture
def clock(monkeypatch):
    monkeypatch.setattr(module, "time", clock := Clock())
    return clock


@pytest.fixture
def health(clock):
    return Health("default", clock.now)


@pytest.fixture
def send(clock, health):
    def send(mail_id, fate):
        """Wait out any pause, and return the kind of fate that the mail is given."""
        clock.seconds += health.allow(1, 0).wait + 0.1
        return health.observe(mail_id, {"a@example.org": fate}, clock.now())["a@example.org"].kind

    return send


def test_pauses_double_up_to_a_minute_and_end_with_a_success(health, send):
    pauses = [send("a", DOWN) and round(health.allow(12, 0).wait) for _ in range(8)]
    assert pauses == [1, 2, 4, 8, 16, 32, 60, 60]
    send("a", ACCEPTED)
    assert (health.allow(12, 0).jobs, health.trouble) == (12, None)


def test_a_mail_that_set_out_before_the_trouble_does_not_end_it(clock, health, send):
    earlier = clock.now()
    send("a", DOWN)
    health.observe("b", {"b@example.org": ACCEPTED}, earlier)
    assert health.paused


def test_a_mail_that_hangs_does_not_stop_the_probes(clock, health, send):
    send("a", DOWN)
    clock.seconds += 2
    assert (health.allow(12, in_flight=0).jobs, health.allow(12, in_flight=1).jobs) == (1, 0)
    clock.seconds += module.PROBE
    assert health.allow(12, in_flight=1).jobs == 1


def test_mail_throttled_on_its_own_account_pauses_once_and_then_uses_attempts(health, send):
    send("bad", THROTTLED), send("worse", THROTTLED)
    kinds = []
    for number in range(module.STRIKES):
        send(f"good{number}", ACCEPTED)
        kinds.append(send("bad", THROTTLED))
        send("worse", THROTTLED)
        assert not health.paused
    assert kinds == [Kind.THROTTLED] * (module.STRIKES - 1) + [Kind.DEFERRED]


def test_a_spent_quota_never_uses_an_attempt(send):
    assert {send("a", THROTTLED) for _ in range(100)} == {Kind.THROTTLED}


def test_a_backlog_that_meets_a_quota_keeps_the_relay_paused(health, send):
    assert all(send(f"mail{turn % 11}", THROTTLED) and health.paused for turn in range(50))


def test_a_rate_that_lets_one_through_at_a_time_never_uses_an_attempt(send):
    waiting = [f"mail{number}" for number in range(10)]
    while waiting:
        assert {send(mail_id, THROTTLED) for mail_id in waiting} == {Kind.THROTTLED}
        send(waiting.pop(), ACCEPTED)


@pytest.mark.parametrize("fate", [ACCEPTED, GONE])
def test_one_workers_recovery_reaches_the_others(clock, health, send, fate):
    other, store = Health("default", clock.now), current().store
    other.observe("a", {"a@example.org": DOWN}, clock.now())
    for one in (other, health):
        asyncio.run(one.share(store))
    assert (health.trouble.reason, health.troubled) == ("no connection", False)
    send("b", fate)
    for one in (health, other, health):
        asyncio.run(one.share(store))
    assert (health.trouble, other.trouble, other.paused) == (None, None, False)


@pytest.mark.parametrize(
    "fate", [RecipientResult(Kind.DOUBTFUL, "550 Relaying denied"), RecipientResult(Kind.REFUSED, "554 no")]
)
def test_pauses_stay_short_for_one_bad_batch_and_grow_for_a_whole_backlog(health, send, fate):
    def pause_after(mail_ids):
        return max(send(mail_id, fate) and round(health.allow(1, 0).wait) for mail_id in mail_ids)

    assert pause_after(f"bad{turn % 50}" for turn in range(1000)) == module.FIRST_PAUSE
    assert health.hold() == module.LONGEST_PAUSE  # so the relay is not hammered with them
    assert pause_after(f"mail{number}" for number in range(2 * module.BATCH)) == module.LONGEST_PAUSE
