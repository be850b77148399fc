from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

import click

from mailq.admin.doctor.finding import Finding
from mailq.admin.doctor.relay import check_relay
from mailq.admin.doctor.setup import check_settings, check_store, check_templates
from mailq.api.content import templates_of
from mailq.api.mail import Mail
from mailq.cli.base import Command, json_option
from mailq.cli.output import plain, print_json
from mailq.errors import ConfigError, MailqError
from mailq.message.address import Address, parse_address
from mailq.runtime.app import App, current
from mailq.settings.named import chain, find

_COLOURS = {"ok": "green", "warn": "yellow", "fail": "red", "skip": None}


class _Doctor(Command):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except ConfigError as error:
            _show([Finding("settings", "fail", str(error))], ctx.params["as_json"])
            ctx.exit(2)


@click.command(cls=_Doctor)
@click.option("--send-to", metavar="ADDRESS", help="Also send a test mail by each relay.")
@click.option("--via", metavar="RELAY", help="Check this relay, in place of the usual ones.")
@json_option
def doctor(send_to: str | None, via: str | None, as_json: bool) -> None:
    """Check the settings, store, worker, templates, connection, TLS, login and DKIM key. Exits 1 if one fails."""
    if not _show(_examine(current(), parse_address(send_to) if send_to else None, via), as_json):
        raise SystemExit(1)


def _examine(app: App, send_to: Address | None, via: str | None) -> Iterator[Finding]:
    relays, sender = [find(app.settings, via)] if via else chain(app.settings), ""
    with suppress(ConfigError):  # the first check reports it
        sender = app.from_address.email if app.from_address else ""
    yield from check_settings(app)
    yield from check_store(app)
    yield from check_templates(app, templates_of(app))
    for named in relays:
        label, sound = named.name if via or relays[1:] else "", True
        for finding in check_relay(named, app, sender):
            sound &= finding.status != "fail"
            yield finding._replace(relay=label)
        if send_to:
            sent = _send(send_to, named.name) if sound else Finding("test mail", "skip", "needs the above put right")
            yield sent._replace(relay=label)


def _send(to: Address, relay: str) -> Finding:
    mail = Mail.to(to).via(relay).subject("A test from mailq doctor")
    try:
        receipt = mail.text(f"This mail went by the relay {relay!r}, so sending works.\n").send()
    except MailqError as error:
        return Finding("test mail", "fail", str(error))
    return Finding("test mail", "ok", f"{to.email}: {receipt.reply}")


def _show(findings: Iterable[Finding], as_json: bool) -> bool:
    """Each as it comes, since a relay may take a while. True if none failed."""
    seen = []
    for finding in findings:
        seen.append(finding)
        if not as_json:
            status = click.style(f"{finding.status:<4}".replace("fail", "FAIL"), fg=_COLOURS[finding.status])
            relay = f"[{finding.relay}] " if finding.relay else ""
            click.echo(f"{status}  {finding.check:<10}  {relay}{plain(finding.detail)}")
    if as_json:
        print_json([finding._asdict() for finding in seen])
    return all(finding.status != "fail" for finding in seen)
