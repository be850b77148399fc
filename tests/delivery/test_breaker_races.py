"""Several workers' circuit breakers, with answers and reports that arrive late and out of order."""

import heapq
import itertools
import random
from contextlib import suppress

import pytest

from mailq.delivery import breaker as module
from mailq.delivery.breaker import CircuitBreaker, MailFacts
from mailq.delivery.circuits import relay_states
from mailq.delivery.policy import Action
from mailq.delivery.progress import Progress
from tests.delivery.test_breaker import ACCEPTED, BLOCKED, GONE

MAILS, WORKERS, CONNECTIONS = 120, 3, 4
TICK_S = 0.5


class Simulation:
    """The clock, the store, and a relay that refuses all mail for a while. Each generator yields seconds to wait."""

    def __init__(self, seed, refusal, domains, lag_s):
        self.random, self.refusal, self.domains, self.lag_s = random.Random(seed), refusal, domains, lag_s
        self.seconds, self.values = 1000.0, {}
        self.starts_at = self.seconds + self.random.choice([0, lag_s])
        self.opened_at = None
        self.progress = {str(n): Progress("", {}) for n in range(MAILS)}
        self.waiting, self.failed, self.sent = list(self.progress), set(), set()

    def monotonic(self):
        return self.seconds

    def now(self):
        return round(self.seconds * 1000)

    def get(self, names):
        return self.values

    def swap(self, swaps):
        self.values |= {swap.name: swap.new for swap in swaps}
        return [True]

    def run(self):
        breakers = [CircuitBreaker("default", self.now) for _ in range(WORKERS)]
        actors = [*map(self.upkeep, breakers), *map(self.connection, breakers * CONNECTIONS)]
        order, self.lasts_s = itertools.count(), self.random.uniform(0, 2)
        agenda = [(self.seconds, next(order), actor) for actor in actors]
        while len(self.sent) < MAILS and self.seconds < 1060:
            self.seconds, _, actor = heapq.heappop(agenda)
            heapq.heappush(agenda, (self.seconds + next(actor), next(order), actor))

    def lag(self):
        return self.lag_s * self.random.random() ** 2

    def answer(self):
        over = self.opened_at and self.seconds > self.opened_at + self.lasts_s
        return ACCEPTED if over or self.seconds < self.starts_at else self.refusal

    def connection(self, breaker):
        while True:
            yield 0.01 if self.waiting else 0.3
            if not self.waiting:
                continue
            job_id = self.waiting.pop(0)
            mail, to = MailFacts(job_id, "app@sender.test", "default", 0, 0), f"a@d{int(job_id) % self.domains}.test"
            if breaker.admit(mail, [to]):
                self.waiting.append(job_id)
                yield 0.3
                continue
            start = breaker.start()
            yield self.lag()
            result = self.answer()
            yield self.lag()
            action = breaker.observe(mail, start, {to: result}, self.progress[job_id])[to].action
            breaker.finished(mail)
            self.opened_at = self.opened_at or (breaker.has_open_circuit and self.seconds)
            {Action.DONE: self.sent.add, Action.FAIL: self.failed.add, Action.HOLD: self.waiting.append}[action](job_id)

    def upkeep(self, breaker):
        while True:
            yield self.random.uniform(0, TICK_S) + self.lag()
            with suppress(StopIteration):
                breaker.sync(self).send(None)
            if breaker.state.requeue:
                relay_states.edit(self, self.put_back, "default")

    def put_back(self, state):
        for job_id in self.failed & state.requeue.keys():
            if not (progress := self.progress[job_id]).requeued:
                progress.requeued, progress.in_run, progress.held_at["default"] = True, False, self.now()
                self.failed.remove(job_id)
                self.waiting.append(job_id)
        state.requeue = {}
        return state


async def here(function, *arguments):
    return function(*arguments)


@pytest.mark.parametrize("lag_s", [0.05, 0.5])
@pytest.mark.parametrize(("refusal", "domains"), [(GONE, 7), (BLOCKED, 7), (BLOCKED, 1)])
def test_a_spell_of_refusals_fails_no_mail_for_good(monkeypatch, refusal, domains, lag_s):
    monkeypatch.setattr(module, "to_thread", here)
    for seed in range(20):
        monkeypatch.setattr(module, "time", world := Simulation(seed, refusal, domains, lag_s))
        world.run()
        assert world.opened_at
        assert len(world.sent) == MAILS, f"with seed {seed}, {len(world.failed)} failed"
