"""What adapters share. Every adapter process runs in the trial's scratch folder."""

from __future__ import annotations

import json
import os
import smtplib
import threading
import time
from pathlib import Path
from typing import Any

from benchmarks.workload import EHLO_NAME, Mail, email_message

CONFIG: dict[str, Any] = json.loads(os.environ["PEER_CONFIG"])
HOST = "127.0.0.1"
CONNECTIONS = 8
_thread = threading.local()


def load_mails() -> list[Mail]:
    mails: list[Mail] = json.loads(Path("mails.json").read_bytes())
    return mails


def noop(mark: bool) -> None:
    """The first and last no-op jobs note the time; the others do nothing. Assumes oldest-first claims."""
    if mark:
        with open("marks", "a") as file:
            file.write(f"{time.monotonic()}\n")


def open_smtp() -> smtplib.SMTP:
    return smtplib.SMTP(HOST, CONFIG["smtp_port"], local_hostname=EHLO_NAME)


def send_blocking(mail: Mail) -> None:
    message = email_message(mail)
    if not hasattr(_thread, "smtp"):
        _thread.smtp = open_smtp()
    _thread.smtp.send_message(message)
