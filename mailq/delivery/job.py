"""`SendMailJob`: the worker's executor for mail. It turns each recipient's decision into the job's outcome."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Mapping, Sequence

from mailq.delivery.attempt import DeliveryAttempt
from mailq.delivery.capacity import MailCapacity
from mailq.delivery.circuits import MAX_PAUSE_MS, MIN_PAUSE_MS, OUTAGE
from mailq.delivery.mailer import RATE_LIMITED, Mailer
from mailq.delivery.new_job import held_lane, relay_of
from mailq.delivery.policy import Action
from mailq.delivery.progress import BARRED, OPEN, Progress
from mailq.delivery.relays.relay import Relay
from mailq.delivery.requeue import requeue_failed
from mailq.delivery.suppression_filter import SuppressionFilter
from mailq.errors import ConfigError, InvalidMail
from mailq.jobs.executor import Capacity, Executor, RunningJob, Slots
from mailq.jobs.outcome import DONE, RELEASED, Outcome, stopped
from mailq.jobs.record import Record
from mailq.jobs.store import Store
from mailq.jobs.transitions import RetryPolicy
from mailq.message.model import load_message
from mailq.settings.named import UnknownRelay
from mailq.threads import to_thread

UNKNOWN_RELAY_ATTEMPTS = 3

# Told of each run's end, and of those who will be tried again. The job waits for what it returns.
OnAttempt = Callable[[Record, Progress, Mapping[str, str]], Awaitable[object] | None]


class SendMailJob(Executor):
    def __init__(
        self,
        mailer: Mailer,
        store: Store,
        usual: RetryPolicy,
        explicit_backoff_s: Sequence[float],
        on_attempt: OnAttempt,
    ) -> None:
        """`explicit_backoff_s` is for a mail that has a `max_attempts` of its own."""
        self._mailer, self._relays, self._store = mailer, mailer.relays, store
        self._on_attempt = on_attempt
        self._usual, self._explicit = usual, usual._replace(backoff_s=explicit_backoff_s)
        self._capacity, self._suppressions = MailCapacity(mailer.relays, store), SuppressionFilter(store)

    @property
    def where(self) -> str:
        return ", then ".join(relay.transport.where for relay in self._relays.chain)

    def slots(self, queue: str, lane: str) -> Slots:
        # For each connection: one awaits its reply, one has its envelope open, and one is ready to follow.
        slots = 3 * self._relays.connections(relay_of(lane))
        return Slots(slots, total=3 * slots, refill=max(slots // 6, 1))

    def retry_policy(self, record: Record) -> RetryPolicy:
        return self._explicit if record.max_attempts else self._usual

    async def capacity(self, lane: str, wanted: int) -> Capacity:
        return await self._capacity.ask(lane, wanted)

    def claimed(self, lane: str, records: Sequence[Record]) -> None:
        self._capacity.claimed(lane, records)
        self._suppressions.read_ahead(records)

    async def tick(self) -> None:
        self._capacity.expire()
        self._suppressions.expire()
        for relay in self._relays:
            breaker = relay.breaker
            await breaker.sync(self._store, relay.transport.stalled)
            if breaker.state.requeue:
                await to_thread(requeue_failed, self._store, breaker.name)
        await self._relays.expire()

    def stop(self) -> None:
        self._mailer.stopping = True
        self._relays.withdraw()

    async def close(self) -> None:
        await self._relays.close()

    async def run(self, job: RunningJob, payload: bytes) -> Outcome:
        job_id = job.record.id
        try:
            attempt = DeliveryAttempt(job, load_message(payload), self._mailer.redirect_to)
            via = attempt.message.via
            route = await self._relays.route(via) if via else self._relays.chain
            if skipped := await self._suppressions.check(job_id, attempt.waiting, attempt.message):
                attempt.skip(skipped)
            self._capacity.started(job_id)
            await self._mailer.deliver(attempt, route)
            outcome = self._outcome(attempt, route)
            retrying = attempt.still_open() if outcome.kind == "error" and not self._is_last(job.record) else {}
            if told := self._on_attempt(job.record, attempt.progress, retrying):
                await told
            return outcome
        except InvalidMail as error:
            return stopped("fail", str(error))
        except UnknownRelay as error:  # not at once for good: this worker's settings may lag behind the app's
            last = not job.record.max_attempts and job.record.attempts + 1 >= UNKNOWN_RELAY_ATTEMPTS
            return stopped("fail" if last else "error", str(error))
        except ConfigError as error:  # such as a list mail's link, for which this worker lacks the key
            return stopped("error", str(error))
        finally:
            self._capacity.started(job_id)

    def _is_last(self, record: Record) -> bool:
        return record.attempts + 1 >= (record.max_attempts or self._usual.max_attempts)

    def _outcome(self, attempt: DeliveryAttempt, route: list[Relay]) -> Outcome:
        progress, decisions = attempt.progress, attempt.by_recipient(attempt.decisions)
        results = dict(decisions.values())  # one for each action
        if Action.HOLD in results and len(progress.recipients) > 1:  # the others keep their own waits
            progress.rest = [to for to, (action, _) in decisions.items() if action in (Action.HOLD, Action.RELEASE)]
            attempt.save({})
        if Action.HOLD in results or (attempt.circuit and not decisions):
            return self._held(attempt, route)
        if limited := [to for to, (_, result) in decisions.items() if result is RATE_LIMITED.result]:
            progress.rest = limited  # the next run goes on with these, as the same attempt
            attempt.save({to: one for to, one in attempt.decisions.items() if one is RATE_LIMITED})
            return Outcome("retry", note=RATE_LIMITED.result.reply)
        if (attempt.waiting and not decisions) or (Action.RELEASE in results and Action.RETRY not in results):
            return RELEASED
        if not progress.having(*OPEN, *BARRED):
            return Outcome("done", keep_s=keep_s) if (keep_s := self._mailer.keep_s(attempt)) else DONE
        progress.note_tries(decisions, self._store.now())
        failure = results.get(Action.RETRY) or results.get(Action.FAIL)
        note = failure.describe() if failure else "suppressed" if progress.having("suppressed") else "refused earlier"
        error = progress.summary("deferred", "unknown", *BARRED)
        return Outcome(
            "error" if attempt.still_open() else "fail",
            result=progress.dump(),
            error=error,
            note=note,
            lane=held_lane(attempt.job.record.lane, ""),
        )

    def _held(self, attempt: DeliveryAttempt, route: list[Relay]) -> Outcome:
        """It waits in its circuit's own lane, where it is in no other mail's way."""
        record, key, after_ms = attempt.job.record, attempt.circuit, 0
        lane = held_lane(record.lane, key) if key and key != OUTAGE else record.lane
        result = next((result for action, result in attempt.decisions.values() if action is Action.HOLD), None)
        if not result:
            circuits = [relay.breaker.state.circuits.get(key or "") for relay in route]
            reason = next((f"{one.describe()}: {one.reason}" for one in circuits if one), "held")
            again = lane == record.lane and key != OUTAGE  # another relay's state let it be claimed, and would again
            return Outcome(
                "retry", error=record.error or reason, note=reason, after_s=again * MIN_PAUSE_MS / 1000, lane=lane
            )
        if key != OUTAGE:  # behind the untried mail, and for longer if it fails while other mail goes
            held_at, now = min(attempt.progress.held_at.values(), default=0), self._store.now()
            others_went = any(relay.breaker.state.accepted_at >= held_at for relay in route)
            after_ms = min(max(now - held_at, 1), MAX_PAUSE_MS) if others_went else 1
        return Outcome("retry", error=result.reply, note=result.describe(), after_s=after_ms / 1000, lane=lane)
