"""The failure policy as a table, and the circuit breaker's judgements that take too long with a real clock."""

import asyncio

import pytest

from mailq.delivery import breaker as module
from mailq.delivery.breaker import CircuitBreaker, MailFacts
from mailq.delivery.circuits import DAY_MS, MAX_CIRCUITS, OUTAGE
from mailq.delivery.policy import DEFAULT_BACKOFF_S, Action, Evidence, decide
from mailq.delivery.progress import Progress
from mailq.drivers.base import DeliveryStatus, RecipientResult, Scope, Unreachable
from mailq.runtime.app import current

ACCEPTED = RecipientResult(DeliveryStatus.ACCEPTED, "250 ok")
DOWN = Unreachable("no connection").result()
THROTTLED = RecipientResult(DeliveryStatus.THROTTLED, "450 rate limit", Scope.AMBIGUOUS)
GONE = RecipientResult(DeliveryStatus.REFUSED, "550 5.1.1 no such user", Scope.RECIPIENT, "550 5.1.1")
BLOCKED = RecipientResult(DeliveryStatus.REFUSED, "554 5.7.1 blocked", Scope.DOMAIN, "554 5.7.1")

# The status and scope, then the action: with no evidence, when the relay works, and when a circuit is open.
POLICY = """
ACCEPTED  MESSAGE    DONE    DONE    DONE
NOT_SENT  MESSAGE    RELEASE RELEASE RELEASE
UNKNOWN   MESSAGE    RETRY   RETRY   RETRY
THROTTLED AMBIGUOUS  HOLD    HOLD    HOLD
DEFERRED  RELAY      HOLD    HOLD    HOLD
DEFERRED  AMBIGUOUS  HOLD    RETRY   HOLD
REFUSED   AMBIGUOUS  HOLD    FAIL    HOLD
DEFERRED  RECIPIENT  RETRY   RETRY   HOLD
DEFERRED  DOMAIN     RETRY   RETRY   HOLD
DEFERRED  MESSAGE    RETRY   RETRY   HOLD
REFUSED   RECIPIENT  FAIL    FAIL    HOLD
REFUSED   DOMAIN     FAIL    FAIL    HOLD
REFUSED   MESSAGE    FAIL    FAIL    HOLD
"""


@pytest.mark.parametrize("row", POLICY.strip().splitlines())
def test_the_policy(row):
    status, scope, *actions = row.split()
    result = RecipientResult(DeliveryStatus[status], "", Scope[scope])
    cases = Evidence(), Evidence(relay_works=True), Evidence(circuit_open=True, relay_works=True)
    assert [decide(result, evidence).name for evidence in cases] == actions


def test_the_default_waits_grow_and_add_up_to_three_days():
    assert sorted(DEFAULT_BACKOFF_S) == list(DEFAULT_BACKOFF_S)
    assert 72 <= sum(DEFAULT_BACKOFF_S) / 3600 < 73


class Clock:
    seconds = 1_800_000_000.0

    def monotonic(self):
        return self.seconds

    def now(self):
        return round(self.seconds * 1000)


@pytest.fixture
def clock(monkeypatch):
    monkeypatch.setattr(module, "time", clock := Clock())
    return clock


@pytest.fixture
def breaker(clock):
    return CircuitBreaker("default", clock.now)


def facts(job_id, sender="app@sender.test", queue="default", priority=0, created=0):
    return MailFacts(str(job_id), sender, queue, priority, created)


@pytest.fixture
def send(clock, breaker):
    def send(job_id, result, domain="example.org", on=breaker, **options):
        clock.seconds += 0.01
        decisions = on.observe(facts(job_id, **options), on.start(), {f"a@{domain}": result}, Progress("", {}))
        return decisions[f"a@{domain}"].action

    return send


def sync(*breakers):
    for one in breakers:
        asyncio.run(one.sync(current().store))


def test_pauses_double_up_to_a_minute_and_end_with_an_acceptance(clock, breaker, send):
    pauses = []
    for _ in range(8):
        send("a", DOWN)
        pauses.append(round(wait_s := breaker.capacity("", 12).wait_s))
        clock.seconds += wait_s
    assert pauses == [1, 2, 4, 8, 16, 32, 60, 60]
    send("a", ACCEPTED)
    assert (breaker.capacity("", 12).jobs, breaker.state.circuits) == (12, {})


def test_a_probe_that_hangs_does_not_stop_the_next(clock, breaker, send):
    send("a", DOWN)
    clock.seconds += 2
    assert [breaker.admit(facts(n), ["a@example.org"]) for n in range(2)] == [None, OUTAGE]
    clock.seconds += module.PROBE_WAIT_S + 1
    assert breaker.capacity("", 12).jobs == 1


def test_a_spent_quota_never_uses_an_attempt(send):
    waiting = list(range(10))
    while waiting:
        assert {send(job_id, THROTTLED) for job_id in waiting * 10} == {Action.HOLD}
        send(waiting.pop(), ACCEPTED)


def test_five_in_a_row_over_three_domains_open_the_circuit_whatever_the_codes(send):
    results = [GONE, BLOCKED, GONE, BLOCKED, GONE]
    assert [send(n, one, f"d{n % 3}.test") for n, one in enumerate(results)] == [Action.FAIL] * 4 + [Action.HOLD]


def test_two_domains_or_one_mail_or_an_acceptance_between_do_not(send):
    assert {send(n, GONE, f"d{n % 2}.test") for n in range(50)} == {Action.FAIL}
    send("good", ACCEPTED)
    assert {send("same", GONE, f"d{n}.test") for n in range(50)} == {Action.FAIL}
    for n in range(50):
        assert n % 4 or send("good", ACCEPTED)
        assert send(n, GONE, f"d{n}.test") is Action.FAIL


def test_a_domain_is_held_after_ten_refusals_alike_while_others_go(breaker, send):
    actions = [(send(n, BLOCKED, "bad.test"), send("good", ACCEPTED))[0] for n in range(11)]
    assert actions == [Action.FAIL] * 10 + [Action.HOLD]
    assert breaker.admit(facts("next"), ["b@bad.test"])
    assert not breaker.admit(facts("next"), ["b@example.org"])
    assert send("typo", GONE, "bad.test") is Action.FAIL


def test_a_sender_stays_held_when_another_senders_mail_goes(breaker, send):
    for n in range(5):
        send(n, BLOCKED, f"d{n}.test", sender="news@sender.test")
    assert not breaker.admit(facts("reset"), ["a@d1.test"])
    send("reset", ACCEPTED, "d1.test")
    assert breaker.admit(facts("next", sender="news@sender.test"), ["a@d1.test"])
    assert [one.mail for one in breaker.state.circuits.values() if one.open] == ["mail from news@sender.test"]


@pytest.mark.parametrize("unlike", [{"queue": "resets"}, {"priority": 1}])
def test_mail_unlike_that_which_failed_is_tried_at_once(breaker, send, unlike):
    for n in range(11):
        send(n, BLOCKED)
    assert breaker.admit(facts("like"), ["a@example.org"])
    assert not breaker.admit(facts("unlike", **unlike), ["a@example.org"])


@pytest.mark.parametrize(("gap_ms", "last"), [(DAY_MS // 5, Action.HOLD), (DAY_MS // 3, Action.FAIL)])
def test_the_evidence_counts_across_processes_for_a_day(clock, send, gap_ms, last):
    for n in range(5):
        clock.seconds += gap_ms / 1000
        sync(process := CircuitBreaker("default", clock.now))
        action = send(n, GONE, f"d{n}.test", on=process)
        sync(process)
    assert action is last


@pytest.mark.parametrize("result", [ACCEPTED, GONE])
def test_one_workers_recovery_reaches_the_others(clock, breaker, send, result):
    send("a", DOWN, on=(other := CircuitBreaker("default", clock.now)))
    sync(other, breaker)
    assert breaker.state.circuits[OUTAGE].reason == "no connection"
    send("b", result)
    sync(breaker, other)
    assert not breaker.has_open_circuit and not other.has_open_circuit


def test_a_clock_that_was_ahead_leaves_nothing_paused(clock, breaker, send):
    clock.seconds += 7 * 86400
    send("a", DOWN)
    sync(breaker)
    clock.seconds -= 7 * 86400
    assert breaker.capacity("", 12).jobs
    sync(breaker)
    assert not breaker.state.circuits


def test_the_stored_state_stays_small(breaker, send):
    for n in range(2000):
        send(n, BLOCKED, f"d{n}.test")
    assert len(breaker.state.circuits) <= MAX_CIRCUITS


def test_one_refused_mail_does_not_hold_the_next_of_its_priority(breaker, send):
    for n in range(20):
        send(n, BLOCKED, priority=-1)
    send("typo", BLOCKED)
    assert breaker.admit(facts("news", priority=-1), ["a@example.org"])
    assert not breaker.admit(facts("reset"), ["a@example.org"])


def test_a_failure_that_another_worker_reports_after_the_run_has_ended_goes_back_too(clock, breaker, send):
    send("late", GONE, on=(other := CircuitBreaker("default", clock.now)))
    for n in range(5):
        send(n, GONE, f"d{n}.test")
    send("good", ACCEPTED)
    sync(breaker, other)
    assert (set(other.state.requeue), other.state.circuits) == ({"late", *"01234"}, {})


def test_so_does_one_that_it_reports_before_the_run_is_known(clock, breaker, send):
    other = CircuitBreaker("default", clock.now)
    for n in range(5):
        send(n, GONE, f"d{n}.test")
    send("early", GONE, on=other)
    send("good", ACCEPTED, on=other)
    sync(other, breaker)
    assert set(breaker.state.requeue) == {"early", *"01234"}


@pytest.mark.parametrize(("gap_s", "goes_back"), [(0.2, True), (2, False)])
def test_an_acceptance_that_was_on_its_way_does_not_cut_off_the_start_of_a_run(clock, breaker, send, gap_s, goes_back):
    send("first", GONE)
    send("on its way", ACCEPTED)
    clock.seconds += gap_s
    for n in range(5):
        send(n, GONE, f"d{n}.test")
    assert ("first" in breaker.state.requeue) == goes_back
