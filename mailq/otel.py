"""OpenTelemetry: a span for each run of a job or mail, in the trace of the code that queued it."""

from __future__ import annotations

from asyncio import CancelledError
from collections.abc import Iterator

from mailq import CurrentJob, PushedJob, Queue, Retry, __version__
from mailq.errors import ConfigError

try:
    from opentelemetry import context, propagate, trace
except ImportError:
    raise ConfigError("mailq.otel needs the otel extra: pip install 'mailq[otel]'") from None

_tracer = trace.get_tracer("mailq", __version__)


def install(tracer_provider: trace.TracerProvider | None = None) -> None:
    """Call it in a module that both the app and the worker import. The default provider is the global one."""
    global _tracer
    _tracer = trace.get_tracer("mailq", __version__, tracer_provider)
    Queue.on_push(_carry_trace)
    Queue.around(_span, after_kill=True)


def _carry_trace(job: PushedJob) -> None:
    propagate.inject(job.headers)


def _span(job: CurrentJob) -> Iterator[None]:
    carrier = {name: value for name, value in job.headers.items() if isinstance(value, str)}
    attributes: dict[str, str | int] = {
        "messaging.system": "mailq",
        "messaging.operation.type": "process",
        "messaging.operation.name": "process",
        "messaging.destination.name": job.queue,
        "messaging.message.id": job.id,
        "mailq.job.name": job.name,
        "mailq.job.attempt": job.attempt,
    }
    token = context.attach(propagate.extract(carrier, context.Context()))
    try:
        # An exception's text may quote the job's data, so only its type is recorded.
        with _tracer.start_as_current_span(
            job.name,
            kind=trace.SpanKind.CONSUMER,
            attributes=attributes,
            record_exception=False,
            set_status_on_exception=False,
        ) as span:
            try:
                yield
            except (Retry, CancelledError):  # the job comes back with no attempt used
                raise
            except BaseException as error:
                span.set_attribute("error.type", type(error).__qualname__)
                span.set_status(trace.StatusCode.ERROR)
                raise
    finally:
        context.detach(token)
