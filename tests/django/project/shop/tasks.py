"""mailq imports this module only if TASKS names its backend."""

import os
import signal
import time

from django.tasks import task

from mailq import Fail, Retry
from shop.models import Note


class OutOfStock(Exception):
    pass


@task
def echo(*args, **kwargs):
    return args, kwargs


@task(priority=5, queue_name="slow")
def write(text):
    Note.objects.create(text=text)
    return os.getpid()


@task
async def write_later(text):
    return (await Note.objects.acreate(text=text)).text


@task
def throw(what):
    raise {"stock": OutOfStock("none left"), "exit": SystemExit(1), "fail": Fail("no"), "retry": Retry(3600)}[what]


@task
async def throw_later():
    raise OutOfStock("none left")


@task
def return_a_set():
    return {1}


@task(backend="patient", takes_context=True)
def succeed_at(context, attempt):
    if context.attempt < attempt:
        raise OutOfStock(f"attempt {context.attempt}")
    result = context.task_result
    return result.id, result.status, len(result.errors), result.args


@task(backend="hasty")
def hang():
    time.sleep(60)


@task
def crash():
    os.kill(os.getpid(), signal.SIGKILL)


@task(backend="immediate")
def elsewhere():
    return "moved"
