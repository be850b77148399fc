"""The two ways to write a job."""

import functools
from dataclasses import dataclass, make_dataclass

import pytest

from mailq import InvalidJob, Job, Queue


@dataclass
class Resize:
    image_id: int


def job_class(class_name="Chore", **attributes):
    return type(class_name, (Job,), {"handle": lambda self, data: None, **attributes})


async def double(job, factor=2):
    return job.image_id * factor


class Service:
    async def handle(self, job):
        return await double(job)


class Called:
    async def __call__(self, job):
        return await double(job)


@pytest.mark.parametrize(
    "handler",
    [double, functools.partial(double, factor=2), Service(), Called(), lambda job: double(job), lambda job: 14],
)
def test_any_callable_or_object_with_handle_is_a_handler(handler):
    Queue.register(Resize, handler)
    job_id = Queue.push(Resize(7))
    assert Queue.work() is True
    assert Queue.job(job_id).result == 14


def test_a_jobs_own_options_yield_to_the_named_queue_and_to_the_call():
    chore = job_class(queue="own", priority=2)
    ids = [Queue.push(chore), Queue.get("named").push(chore), Queue.get("named").push(chore, priority=0, queue="call")]
    assert [(job.queue, job.priority) for job in map(Queue.job, ids)] == [("own", 2), ("named", 2), ("call", 0)]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"queue": "a/b"}, "not a queue name"),
        ({"timeout": 0}, "timeout"),
        ({"backoff": "10,20"}, "backoff"),
        ({"max_attempts": -1}, "max_attempts"),
        ({"name": "two\nlines"}, "printable"),
        ({"schedule": "every day"}, "wrong number of fields"),
        ({"schedule": "0 25 * * *"}, "bad hour"),
        ({"schedule": "0 0 30 2 *"}, "bad day"),
        ({"schedule": 60}, "cron line"),
        ({"schedule": "0 9 * * *", "timezone": "Mars/Olympus"}, "Mars/Olympus"),
        ({"schedule": "0 9 * * *", "timezone": "Europe"}, "Europe"),
    ],
)
def test_a_bad_option_is_refused_where_the_job_is_defined(options, words):
    with pytest.raises(InvalidJob, match=words):
        job_class(**options)
    with pytest.raises(InvalidJob, match=words):
        Queue.register(Resize, print, **options)


def test_what_could_never_run_is_refused():
    def generator(job):
        yield

    with pytest.raises(InvalidJob, match="yield"):
        Queue.register(Resize, generator)
    with pytest.raises(InvalidJob, match="an instance"):
        Queue.register(Resize, Service)
    with pytest.raises(InvalidJob, match="not a dataclass"):
        Queue.register(dict, print)
    with pytest.raises(InvalidJob, match="needs a default"):
        Queue.register(Resize, print, schedule="@daily")
    with pytest.raises(InvalidJob, match="retries is not an option"):
        Queue.register(Resize, print, retries=3)


def test_two_jobs_with_one_name_clash_but_a_module_loaded_twice_does_not():
    job_class("Resize", __module__="shop")
    job_class("Resize", __module__="shop")
    with pytest.raises(InvalidJob, match=r"shop\.Resize and blog\.Resize"):
        job_class("Resize", __module__="blog")
    with pytest.raises(InvalidJob, match="both named"):
        Queue.register(Resize, print)
    with pytest.raises(InvalidJob, match="both named"):
        Queue.push(Resize(1))


def test_stored_data_that_no_longer_fits_fails_with_the_fields_name():
    job_id = Queue.push(Resize(7))
    Queue.register(make_dataclass("Resize", [("image_id", int), ("width", int)]), print)
    Queue.work_all()
    job = Queue.job(job_id)
    assert (job.state, job.attempts, "`width`" in job.error) == ("failed", 1, True)
