"""Checks of the SQS queue that QUEUE_URL or QUEUE_INTAKE names."""

from __future__ import annotations

from collections.abc import Iterator

from mailq.admin.doctor.finding import Finding
from mailq.errors import MailqError
from mailq.settings import Settings
from mailq.stores import is_add_only
from mailq.stores.sqs.client import MAX_BYTES, SqsQueue
from mailq.words import span

MAX_RETENTION_S = 14 * 86400


def check_intake(settings: Settings) -> Iterator[Finding]:
    if is_add_only(settings.store_url):
        yield from _check_queue("store", "QUEUE_URL", settings.store_url, None)
        yield Finding("worker", "skip", "can't be seen through SQS; run `mailq doctor` where QUEUE_INTAKE is set")
    if settings.queue_intake:
        keep_s = settings.queue_keep_days * 86400
        yield from _check_queue("intake", "QUEUE_INTAKE", settings.queue_intake.get_secret_value(), keep_s)


def _check_queue(check: str, setting: str, url: str, keep_s: float | None) -> Iterator[Finding]:
    try:
        attributes = SqsQueue(url, setting).attributes()
    except MailqError as error:
        yield Finding(check, "fail", str(error))
        return
    waiting, retention_s = int(attributes["ApproximateNumberOfMessages"]), int(attributes["MessageRetentionPeriod"])
    yield Finding(check, "ok", f"{url}: about {waiting:,} waiting, kept for {span(retention_s)}")
    warnings = []
    if retention_s < MAX_RETENTION_S:
        warnings.append(
            f"SQS silently deletes a job that no worker has taken within {span(retention_s)};"
            f" set the queue's MessageRetentionPeriod to {MAX_RETENTION_S}, which is 14 days"
        )
    if (size := int(attributes["MaximumMessageSize"])) < MAX_BYTES:
        warnings.append(f"the queue refuses a job over {size >> 10} KB; set its MaximumMessageSize to {MAX_BYTES}")
    if keep_s is not None and keep_s < retention_s:
        warnings.append(
            "if SQS repeats a message after its job has been pruned, the job runs again;"
            f" set QUEUE_KEEP_DAYS to {-(-retention_s // 86400)} or more"
        )
    yield from (Finding(check, "warn", warning) for warning in warnings)
