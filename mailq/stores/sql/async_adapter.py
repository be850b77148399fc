"""Lets blocking code on a thread use a connection that belongs to an event loop."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import suppress
from contextvars import copy_context
from typing import Any, TypeVar

from mailq.errors import StoreError
from mailq.stores.sql.app_connection import (
    UNDO,
    Answer,
    AppConnection,
    DbApiConnection,
    Mode,
    explained,
    is_async,
    packages,
    plain,
    with_placeholders,
    wrap_connection,
)
from mailq.threads import to_thread

T = TypeVar("T")


class AsyncAdapter(AppConnection):
    """Each statement is run by the task that awaits `serve`, just as if that task had made it."""

    def __init__(self, connection: Any) -> None:
        self.connection = connection
        self._loop = asyncio.get_running_loop()
        self._requests: asyncio.Queue[tuple[str, tuple[Any, ...], Future[Any]] | None] = asyncio.Queue()
        self._reply: Future[Any] | None = None
        self._closed = False

    async def serve(self, work: Callable[[], T]) -> T:
        self.vendor = await self._perform("vendor")
        job: asyncio.Future[T] = to_thread(copy_context().run, work)
        job.add_done_callback(lambda _: self._requests.put_nowait(None))
        try:
            while request := await self._requests.get():
                name, arguments, reply = request
                try:
                    reply.set_result(await self._perform(name, *arguments))
                except Exception as error:
                    reply.set_exception(error)
            return job.result()
        except asyncio.CancelledError:
            # The thread can't be stopped, but it must not touch the connection after the app has it back.
            unfinished, self._closed = self.unfinished, True
            job.cancel()
            if self._reply and not self._reply.done():
                self._reply.set_exception(StoreError("the call was cancelled"))
            if unfinished:
                with suppress(StoreError):
                    await self._perform("execute", UNDO)
            raise

    def execute(self, sql: str, values: Sequence[Any] = (), many: bool = False) -> Answer:
        answer: Answer = self._ask("execute", sql, values, many)
        return answer

    def mode(self) -> Mode:
        mode: Mode = self._ask("mode")
        return mode

    def call(self, function: Callable[[], T]) -> T:
        """In the task that the connection belongs to."""
        result: T = self._ask("call", function)
        return result

    def _ask(self, name: str, *arguments: Any) -> Any:
        self._reply = reply = Future[Any]()
        if self._closed:
            raise StoreError("the call was cancelled")
        self._loop.call_soon_threadsafe(self._requests.put_nowait, (name, arguments, reply))
        return reply.result()

    async def _perform(self, name: str, *arguments: Any) -> Any:
        def on(caller: AppConnection) -> Any:
            return caller.vendor if name == "vendor" else getattr(caller, name)(*arguments)

        if name == "call":
            return arguments[0]()
        connection = self.connection
        if not is_async(connection):  # it may be bound to this thread, as sqlite3's are
            return on(wrap_connection(connection))
        with explained():
            if "sqlalchemy" in packages(connection):
                current = connection() if callable(connection) else connection  # a scoped session
                return await current.run_sync(lambda blocking: on(wrap_connection(blocking)))
            if name != "execute":
                return on(DbApiConnection("psycopg", connection))
            from psycopg import AsyncCursor
            from psycopg.rows import tuple_row

            async with AsyncCursor(connection, row_factory=tuple_row) as cursor:
                sql, values = arguments[0], arguments[1] if arguments[1:] else ()
                await cursor.execute(with_placeholders(sql), values or None, prepare=False)
                return [plain(row) for row in await cursor.fetchall()] if cursor.description else [], cursor.rowcount
