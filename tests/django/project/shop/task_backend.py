"""What Django documents of a task backend, under its own test runner."""

import pickle
import sys
from contextlib import suppress
from datetime import datetime, timedelta
from unittest import mock

import django
from asgiref.sync import sync_to_async
from django.core.exceptions import ImproperlyConfigured
from django.db import transaction
from django.tasks import default_task_backend, signals, task_backends
from django.tasks.exceptions import InvalidTask, TaskResultDoesNotExist, TaskResultMismatch
from django.test import TransactionTestCase, override_settings
from django.utils import timezone

import mailq
from mailq import JobFailed, Queue, StoreError
from mailq.django import TaskBackend
from mailq.jobs.record import Record
from mailq.runtime.app import current
from shop import tasks
from shop.jobs import Write
from shop.models import Note


def finished(result):
    Queue.work_all()
    result.refresh()
    return result


class Backend(TransactionTestCase):
    def setUp(self):
        self.heard = []
        for name in ("task_enqueued", "task_started", "task_finished"):

            def receive(sender, task_result, name=name, **kwargs):
                self.heard.append((name, sender, task_result.id, task_result.status, sys.exc_info()[0]))

            getattr(signals, name).connect(receive, weak=False)
            self.addCleanup(getattr(signals, name).disconnect, receive)

    def test_it_has_every_feature(self):
        for flag in ("defer", "async_task", "get_result", "priority"):
            assert getattr(default_task_backend, f"supports_{flag}") is True

    def test_a_result_from_start_to_end(self):
        before = timezone.now() - timedelta(seconds=1)
        result = tasks.echo.enqueue((1, b"two"), call={3: None})
        for ready in (result, tasks.echo.get_result(result.id), default_task_backend.get_result(result.id)):
            assert (ready.status, ready.is_finished, ready.attempts, ready.errors) == ("READY", False, 0, [])
            assert (ready.task, ready.backend) == (tasks.echo, "default") and len(ready.id) < 64
            assert (ready.args, ready.kwargs) == ([[1, "two"]], {"call": {"3": None}})
            assert ready.enqueued_at > before and ready.started_at is ready.finished_at is None
            self.assertRaisesMessage(ValueError, "not finished", lambda ready=ready: ready.return_value)
        Queue.work_all()
        assert result.status == "READY"  # until it is refreshed
        result.refresh()
        assert (result.status, result.attempts, result.errors) == ("SUCCESSFUL", 1, [])
        assert result.return_value == [result.args, result.kwargs]
        assert result.enqueued_at <= result.started_at == result.last_attempted_at <= result.finished_at
        assert tasks.echo.get_result(result.id) == result
        if django.VERSION >= (6, 1):  # before that, Django's own Task can't be pickled, whatever the backend
            assert pickle.loads(pickle.dumps(result)) == result
        assert self.heard == [
            ("task_enqueued", TaskBackend, result.id, "READY", None),
            ("task_started", TaskBackend, result.id, "RUNNING", None),
            ("task_finished", TaskBackend, result.id, "SUCCESSFUL", None),
        ]

    def test_a_failure_keeps_its_class_and_traceback_and_is_not_retried(self):
        cases = [
            (tasks.throw, ["stock"], tasks.OutOfStock),
            (tasks.throw, ["exit"], SystemExit),
            (tasks.throw.using(backend="patient"), ["fail"], mailq.Fail),
            (tasks.throw_later, [], tasks.OutOfStock),
            (tasks.return_a_set, [], TypeError),
        ]
        for task, args, kind in cases:
            with self.subTest(kind), self.assertLogs("django.tasks", "ERROR"):
                result = finished(task.enqueue(*args))
                [error] = result.errors
                assert (result.status, result.attempts, error.exception_class) == ("FAILED", 1, kind)
                assert "Traceback" in error.traceback and result.finished_at
                assert self.heard[-1] == ("task_finished", TaskBackend, result.id, "FAILED", kind)
                self.assertRaisesMessage(ValueError, "failed", lambda result=result: result.return_value)

    def test_options_give_retries_and_the_context_counts_them(self):
        result = finished(tasks.succeed_at.enqueue(3))
        assert (result.backend, result.attempts, result.return_value) == ("patient", 3, [result.id, "RUNNING", 2, [3]])
        assert [error.exception_class for error in result.errors] == [tasks.OutOfStock] * 2
        assert "attempt 2" in result.errors[1].traceback and result.started_at < result.last_attempted_at
        assert [status for name, _, _, status, _ in self.heard if name == "task_finished"] == ["SUCCESSFUL"]

    def test_retry_leaves_it_ready_and_cancelling_fails_it(self):
        result = finished(tasks.throw.enqueue("retry"))
        assert (result.status, result.errors) == ("READY", [])
        Queue.cancel(result.id)
        assert (finished(result).status, result.errors[0].exception_class) == ("FAILED", JobFailed)

    def test_a_store_that_is_down_uses_no_attempt(self):
        result = tasks.write.enqueue("x")
        with mock.patch("mailq.django.tasks.running.note_start", side_effect=StoreError("down")):
            assert (finished(result).status, result.attempts, Note.objects.count()) == ("READY", 0, 0)

    def test_priority_queue_and_run_after(self):
        at = timezone.now() + timedelta(days=1)
        later = tasks.write.using(run_after=at, priority=100).enqueue("later")
        tasks.write.using(run_after=at - timedelta(days=2), priority=-100).enqueue("last")
        tasks.write.enqueue("second")
        tasks.write.using(priority=6.0).enqueue("first")
        while Queue.get("slow").work():
            pass
        assert [note.text for note in Note.objects.order_by("pk")] == ["first", "second", "last"]
        stored = tasks.write.get_result(later.id)
        assert (stored.status, stored.task) == ("READY", later.task) and stored.task.run_after == at

    @override_settings(USE_TZ=False, TIME_ZONE="Asia/Tokyo")
    def test_times_are_naive_without_use_tz(self):
        result = tasks.echo.using(run_after=datetime(2040, 1, 1, 9)).enqueue()
        assert Queue.job(result.id).due_at.isoformat() == "2040-01-01T00:00:00+00:00"
        assert abs(finished(result).enqueued_at - timezone.now()) < timedelta(minutes=1)

    async def test_the_async_calls(self):
        result = await tasks.write_later.aenqueue("async")
        await sync_to_async(Queue.work_all)()
        await result.arefresh()
        assert result.return_value == (await tasks.write_later.aget_result(result.id)).return_value == "async"

    def test_what_is_invalid_queues_nothing(self):
        for changes in ({"queue_name": "other"}, {"priority": 101}, {"run_after": datetime(2040, 1, 1)}):
            self.assertRaises(InvalidTask, tasks.echo.using, **changes)
        self.assertRaisesMessage(InvalidTask, "not a queue name", tasks.succeed_at.using, queue_name="a b")
        self.assertRaises(TypeError, tasks.echo.enqueue, timezone.now())
        self.assertRaises(ValueError, tasks.echo.enqueue, float("nan"))
        assert (Queue.pending_count(), self.heard) == (0, [])
        with override_settings(TASKS={"default": {"BACKEND": "mailq.django.TaskBackend", "OPTIONS": {"tries": 2}}}):
            self.assertRaisesMessage(ImproperlyConfigured, "tries is not one of", lambda: task_backends["default"])

    def test_an_id_that_is_not_this_tasks(self):
        for wrong in ("", "nonsense\0" * 100, 7, Queue.push(Write, "a job")):
            self.assertRaises(TaskResultDoesNotExist, tasks.echo.get_result, wrong)
        self.assertRaises(TaskResultMismatch, tasks.echo.get_result, tasks.write.enqueue("x").id)

    def test_a_stored_name_is_never_imported(self):
        payload = b'{"call": {"args": [], "kwargs": {}}}'
        current().store.add([Record("1" * 32, "this.s", max_attempts=1, payload=payload)], {})
        Queue.work_all()
        self.assertRaises(TaskResultDoesNotExist, default_task_backend.get_result, "1" * 32)
        assert "knows no job named" in Queue.job("1" * 32).error and "this" not in sys.modules

    def test_a_rollback_takes_the_task_with_it(self):
        with suppress(KeyError), transaction.atomic():
            tasks.echo.enqueue()
            raise KeyError
        assert Queue.pending_count() == 0

    def test_large_arguments_do_not_cost_the_return_value(self):
        text = "x" * 3_000_000
        result = tasks.echo.enqueue(text)
        assert tasks.echo.get_result(result.id).args == [text]
        assert finished(result).return_value == [[text], {}]
