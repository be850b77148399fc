"""mailq, as configured for SMTP, with the driver for a provider's HTTP API."""

from __future__ import annotations

import os

from benchmarks.adapters.common import CONFIG, HOST
from benchmarks.adapters.mailq_public import connect, enqueue, enqueue_many, setup, work

__all__ = ["connect", "enqueue", "enqueue_many", "setup", "work"]

os.environ |= {
    "MAIL_DRIVER": CONFIG["provider"],
    "MAIL_API_URL": f"http://{HOST}:{CONFIG['smtp_port']}",
    "MAIL_API_KEY": "made:up",
    "MAIL_API_BATCH": str(CONFIG.get("batch", 1)),
    "AWS_REGION": "eu-west-1",
    "AWS_EC2_METADATA_DISABLED": "true",
}
