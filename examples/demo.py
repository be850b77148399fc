"""Queue a receipt, have a real worker send it to a mail server on this machine, and show what arrived.

Run it with `make demo`. Everything happens in a temporary folder; your own settings and queue are not used.
"""

import asyncio
import email
import email.policy
import os
import sys
import tempfile
import textwrap
from email.message import EmailMessage
from pathlib import Path

import click
from aiosmtpd.smtp import SMTP, Envelope

from mailq import Mail, Queue


def queue_a_receipt() -> str:
    return (
        Mail.to("Zoë Roy <zoe@example.com>")
        .cc("accounts@example.com")
        .bcc("audit@example.com")
        .reply_to("help@example.com")
        .template(
            "receipt",
            name="Zoë",
            number="#1042",
            items=[
                {"description": "Team plan, March", "amount": "$48.00"},
                {"description": "Extra seats", "quantity": 3, "amount": "$36.00"},
            ],
            total="$84.00",
            url="https://example.com/orders/1042",
        )
        .attach(b"item,amount\nTeam plan,48.00\nExtra seats,36.00\n", name="receipt-1042.csv")
        .queue()
    )


class Inbox:
    def __init__(self) -> None:
        self.arrived: list[Envelope] = []

    async def handle_DATA(self, server: SMTP, session: object, envelope: Envelope) -> str:
        self.arrived.append(envelope)
        return "250 OK"


async def main(home: Path) -> None:
    inbox = Inbox()
    loop = asyncio.get_running_loop()
    async with await loop.create_server(lambda: SMTP(inbox, hostname="localhost"), "127.0.0.1", 0) as server:
        port = server.sockets[0].getsockname()[1]
        settle_in(home, port)
        step(1, f"A mail server listens on 127.0.0.1:{port}")

        job_id = queue_a_receipt()
        step(2, f"Queued a receipt as job {job_id}. Pending: {Queue.pending_count()}")

        step(3, "mailq worker --drain")
        worker = await asyncio.create_subprocess_exec(sys.executable, "-m", "mailq", "worker", "--drain")
        if await worker.wait() or not inbox.arrived:
            sys.exit("The worker did not deliver the mail.")

    job = Queue.job(job_id)
    step(4, f"The job is {job and job.state}. Pending: {Queue.pending_count()}. This arrived:")
    show(inbox.arrived[0])
    click.echo("\nTo see the HTML in a browser: mailq preview receipt --open")


def settle_in(home: Path, port: int) -> None:
    for name in list(os.environ):
        if name.upper().startswith(("MAIL_", "QUEUE_", "MAILQ_")):
            del os.environ[name]
    settings = (
        f"MAIL_HOST=127.0.0.1\nMAIL_PORT={port}\nMAIL_FROM_ADDRESS=billing@example.com\nMAIL_FROM_NAME=Larkspur\n"
    )
    (home / ".env").write_text(settings)
    os.environ["MAILQ_ENV_FILE"] = str(home / ".env")


def step(number: int, words: str) -> None:
    click.secho(f"{number}. {words}", bold=True)


def show(envelope: Envelope) -> None:
    message: EmailMessage = email.message_from_bytes(envelope.original_content, policy=email.policy.default)
    fields = {name: message[name] for name in ("From", "To", "Cc", "Reply-To", "Subject")}
    fields["Copies to"] = ", ".join(envelope.rcpt_tos)
    fields["Parts"] = ", ".join(
        f"{part.get_filename() or part.get_content_type()} ({len(part.get_payload(decode=True)):,} bytes)"
        for part in message.walk()
        if not part.is_multipart()
    )
    click.echo()
    for name, value in fields.items():
        click.echo(click.style(f"   {name:<11}", dim=True) + str(value))
    text = message.get_body(("plain",)).get_content().replace("\r\n", "\n")
    click.echo("\n" + textwrap.indent(text, click.style("   | ", dim=True), lambda line: True), nl=False)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(prefix="mailq-demo-") as folder:
        asyncio.run(main(Path(folder)))
