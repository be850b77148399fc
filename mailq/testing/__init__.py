"""The test kit: an outbox that catches mail and jobs. Nothing leaves the process, and the real store is untouched."""

from mailq.testing.caught import CaughtFile, CaughtJob, CaughtMail
from mailq.testing.outbox import Outbox, capture

__all__ = ["CaughtFile", "CaughtJob", "CaughtMail", "Outbox", "capture"]
