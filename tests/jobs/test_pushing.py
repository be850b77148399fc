"""What `push` takes, and what it refuses."""

import asyncio
import enum
import math
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from typing import Any
from uuid import UUID

import pytest

from mailq import InvalidJob, Job, Queue


@pytest.fixture
def echo():
    class Echo(Job):
        def handle(self, data):
            return {"data": data}

    return Echo


class Colour(enum.Enum):
    RED = "red"


@dataclass(frozen=True)
class Size:
    width: int
    ratio: float = 1


@dataclass(frozen=True)
class Order:
    id: UUID
    at: datetime
    total: Decimal
    colour: Colour
    sizes: list[Size]
    tags: set[str] = field(default_factory=set)


@dataclass
class Loose:
    value: Any


def nested(depth):
    value = []
    for _ in range(depth):
        value = [value]
    return value


def itself():
    value = []
    value.append(value)
    return value


def test_data_and_errors_come_back_the_same_on_every_store(store_url, echo):
    class Complain(Job):
        def handle(self, data):
            raise ValueError("nul \0 emoji 🎉 surrogate \udc80")

    values = ["\0 🎉", 0, False, [], {"a": [1.5, None, 2**70]}, "x" * 300_000]
    ids, bare = Queue.push_many(echo, values), Queue.push(echo)
    complaint = Queue.push(Complain, max_attempts=1)
    assert Queue.work_all() == 8
    assert [Queue.job(job_id).result["data"] for job_id in [*ids, bare]] == [*values, {}]
    assert Queue.job(complaint).error == "ValueError: nul \ufffd emoji 🎉 surrogate \ufffd"


@pytest.mark.parametrize(
    ("data", "words"),
    [
        ({"user": object()}, r"data\.user is a object"),
        ({"a": [1, math.nan]}, r"data\.a\[1\] is nan"),
        ({"ids": {1}}, r"data\.ids is a set"),
        ({"when": datetime.now(UTC)}, r"data\.when is a datetime"),
        ({"name": "\udc80"}, r"data\.name holds a lone surrogate"),
        ({1: "a"}, "key of type int"),
        (lambda: 10**5000, "too long"),
        (lambda: nested(5000), "nested over 100"),
        (itself, "holds itself"),
        (lambda: "x" * (17 << 20), "over 16 MB"),
        (lambda: [[[[[0] * 100] * 100] * 100] * 100] * 100, "over 16 MB"),
    ],
)
def test_data_that_is_not_json_is_refused(echo, data, words):
    with pytest.raises(InvalidJob, match=words):
        Queue.push(echo, data() if callable(data) else data)
    assert Queue.pending_count() == 0


def test_the_typed_fields_of_a_dataclass_come_back_typed():
    order = Order(UUID(int=7), datetime.now(UTC), Decimal("1.10"), Colour.RED, [Size(3)], {"gift"})
    Queue.push(order)  # before it is registered
    seen = []
    Queue.register(Order, seen.append, name="orders.place")
    job_id = Queue.push(order)
    assert Queue.work_all() == 2
    assert seen == [order, order]
    assert Queue.job(job_id).name == "orders.place"


@pytest.mark.parametrize(
    ("job", "words"),
    [
        (Size("3"), r"Size\.width"),
        (Size(3, math.nan), r"Size\.ratio"),
        (Loose(object()), r"Loose\.value is a object"),
        (Loose({"at": datetime.now(UTC)}), r"Loose\.value\['at'\] is a datetime"),
        (Loose({1}), r"Loose\.value is a set"),
        (Loose({1: 2}), r"Loose\.value is a dict"),
        (Loose(Size(1)), r"Loose\.value is a Size"),
        (Loose(["\udc80"]), r"Loose\.value\[0\] holds a lone surrogate"),
        (Loose(nested(200)), "nested over 100"),
        (Loose(itself()), "holds itself"),
        (Size, "the class Size is not a job"),
        ("Echo", "a str object is not a job"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_dataclass_that_would_change_on_the_way_is_refused(job, words):
    with pytest.raises(InvalidJob, match=words):
        Queue.push(job)


@pytest.mark.parametrize(
    "options",
    [
        {"queue": "two words"},
        {"queue": "*"},
        {"delay": -1},
        {"delay": "5"},
        {"delay": math.nan},
        {"priority": 1.5},
        {"max_attempts": 0},
        {"at": datetime(2030, 1, 1)},
        {"at": datetime.now(UTC), "delay": 5},
        {"key": ""},
        {"expires": 0},
        {"dealy": 5},
    ],
)
def test_a_bad_option_is_named(echo, options):
    with pytest.raises(InvalidJob, match=next(iter(options))):
        Queue.push_many(echo, [1], **options)


def test_push_many_adds_all_or_nothing(echo):
    with pytest.raises(InvalidJob):
        Queue.push_many(echo, [*range(600), object()])
    for wrong in [(echo,), (echo, {"a": 1}), (echo, "ab"), (Size(1),), ([Size(1)], [1])]:
        with pytest.raises(InvalidJob, match="push_many takes"):
            Queue.push_many(*wrong)
    assert Queue.pending_count() == 0

    Queue.register(Size, print, queue="images", priority=3)
    ids = Queue.push_many([Size(1), Loose(2)])
    assert [(job.queue, job.priority) for job in map(Queue.job, ids)] == [("images", 3), ("default", 0)]


def test_a_generator_may_push_and_work_while_push_many_reads_it(echo):
    def rows():
        yield 1
        Queue.push(echo, "inner")
        assert Queue.work_all() == 1
        yield 2

    assert len(Queue.push_many(echo, rows())) == 2
    assert len(Queue.jobs()) == 3


def test_a_key_adds_a_job_once_until_it_is_cancelled(store_url, echo):
    first = Queue.push(echo, 1, key="k")
    assert Queue.push(echo, 2, key="k") == first
    Queue.cancel(first)
    second = Queue.push(echo, 3, key="k")
    Queue.work_all()
    assert Queue.push(echo, 4, key="k") == second != first

    a, b, repeat = Queue.push_many(echo, ["a", "b", "a"], key="bulk")
    assert a == repeat != b
    assert Queue.push_many(echo, ["b", "c"], key="bulk")[0] == b


def test_the_awaitable_forms(echo):
    async def push():
        return [await Queue.apush(echo, 1, timedelta(hours=1), queue="q"), *await Queue.apush_many([Size(1)])]

    delayed, size = map(Queue.job, asyncio.run(push()))
    assert (delayed.queue, delayed.due_at - delayed.created_at, size.name) == ("q", timedelta(hours=1), "Size")


@pytest.mark.parametrize("at", [datetime.min, datetime.max])
def test_a_moment_that_could_not_be_listed_is_refused(at):
    class Never(Job):
        def handle(self, data): ...

    with pytest.raises(InvalidJob, match="between 1970 and a century from now"):
        Queue.push(Never, at=at.replace(tzinfo=UTC))
    assert Queue.jobs() == []
