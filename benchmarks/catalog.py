"""Every measured configuration: mailq, and the best peer at each measure. Counts give runs of a few seconds."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any, Literal

Store = Literal["none", "sqlite", "files", "postgres", "mariadb", "redis-everysec", "redis-always"]


@dataclass(frozen=True, eq=False)
class Peer:
    name: str
    adapter: str
    store: Store
    options: dict[str, Any] = field(default_factory=dict)
    w1: int = 1500  # messages per trial: W1 with no delay,
    w2: int = 300  # W2 with no delay,
    delayed: int = 640  # either with a delay,
    noops: int = 0  # and no-op jobs
    far: bool = False  # as in production: a slow flush, and the store one hop away

    def having(self, **options: Any) -> Peer:
        return replace(self, options=self.options | options)

    def in_production(self) -> Peer:
        return replace(self, far=True, store="redis-always" if self.store == "redis-everysec" else self.store)


MAILQ = Peer("mailq", "mailq_public", "sqlite", w1=12000, w2=2000, delayed=1280, noops=40000)
MAILQ_POSTGRES = replace(MAILQ, store="postgres", w1=8000)
MAILQ_MARIADB = replace(MAILQ, store="mariadb", w1=8000)
MAILQ_REDIS = replace(MAILQ, store="redis-everysec", w1=8000)
MAILQ_FILES = replace(MAILQ, store="files", w1=4000).having(settings={"QUEUE_URL": "file://queue"})

POST_OFFICE = Peer("django-post-office", "dj_post_office", "postgres", {"processes": 2}, w1=2000)
DJANGO_MAILER = Peer("django-mailer", "dj_mailer", "sqlite")
HUEY = Peer("huey", "huey_smtplib", "sqlite", {"fsync": True})
CELERY = Peer("Celery", "celery_smtplib", "redis-everysec", noops=3000)
PGQUEUER = Peer("pgqueuer", "pgqueuer_aiosmtplib", "postgres", w1=2000, noops=20000)
BULLMQ = Peer("BullMQ", "bullmq_nodemailer.cjs", "redis-everysec", w1=4000, w2=600, noops=25000)
RAW = Peer("prebuilt bytes, no queue", "raw", "none", w1=30000, w2=2500, delayed=1280)
