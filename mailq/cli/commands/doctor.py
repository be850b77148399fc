from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import click

from mailq.admin.doctor.finding import Finding
from mailq.api.doctor import examine
from mailq.cli.base import AppCommand, json_option
from mailq.cli.output import plain, print_json
from mailq.errors import ConfigError
from mailq.runtime.app import current

_COLOURS = {"ok": "green", "warn": "yellow", "fail": "red", "skip": None}


class _DoctorCommand(AppCommand):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except ConfigError as error:
            _show([Finding("settings", "fail", str(error))], ctx.params["as_json"])
            ctx.exit(2)


@click.command(cls=_DoctorCommand)
@click.option("--send-to", metavar="ADDRESS", help="Also send a test mail by each relay.")
@click.option("--via", metavar="RELAY", help="Check this relay, in place of the usual ones.")
@json_option
def doctor(send_to: str | None, via: str | None, as_json: bool) -> None:
    """Check the whole set-up, and say what to change.

    It checks the settings, the store, the workers and the templates, and then each relay's connection, login or API
    key, and DKIM key. It sends no mail without --send-to. It exits with 1 if a check fails.
    """
    if not _show(examine(current(), send_to, via), as_json):
        raise SystemExit(1)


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
