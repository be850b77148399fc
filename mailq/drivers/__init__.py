"""The drivers, which hand mail to a relay, and the names that a driver from outside the package needs."""

from mailq.drivers.base import DeliveryStatus, RecipientResult, Scope, Submission, Unreachable

__all__ = ["DeliveryStatus", "RecipientResult", "Scope", "Submission", "Unreachable"]
