"""What the kept stores hold. Their makers and their test both read it, so it must not change."""

from dataclasses import dataclass
from datetime import UTC, datetime
from decimal import Decimal

from mailq import Mail

ATTACHMENT = bytes(range(256)) * 8
DATA = {"text": "Grüße 🎉", "numbers": [1, 2.5, None]}


@dataclass(frozen=True)
class KeptInvoice:
    total: Decimal
    issued: datetime


INVOICE = KeptInvoice(Decimal("12.50"), datetime(2020, 1, 2, 3, 4, tzinfo=UTC))


def letter(*names):
    """Its subject is the first name."""
    return Mail.to(f"{name}@example.org" for name in names).subject(names[0]).text("Grüße\n")


def with_file(*names):
    return letter(*names).attach(ATTACHMENT, name="Prüfbericht.bin")
