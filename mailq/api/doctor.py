"""The checks of `mailq doctor` in order, and its test mail."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress

from mailq.admin.doctor.finding import Finding
from mailq.admin.doctor.intake import check_intake
from mailq.admin.doctor.relay import check_relay
from mailq.admin.doctor.setup import check_settings, check_store, check_templates
from mailq.api.content import templates_of
from mailq.api.mail import Mail
from mailq.errors import ConfigError, MailqError
from mailq.message.address import Address, parse_address
from mailq.runtime.app import App
from mailq.settings.named import chain, find
from mailq.stores import is_add_only


def examine(app: App, send_to: str | None, via: str | None) -> Iterator[Finding]:
    to = parse_address(send_to) if send_to else None
    relays, sender = [find(app.settings, via)] if via else chain(app.settings), ""
    with suppress(ConfigError):  # the first check reports it
        sender = app.from_address.email if app.from_address else ""
    yield from check_settings(app)
    if not (only_queues := is_add_only(app.settings.store_url)):
        yield from check_store(app)
    yield from check_intake(app.settings)
    yield from check_templates(app, templates_of(app))
    if only_queues and not (to or via or any(one.settings.mail_driver or one.settings.mail_host for one in relays)):
        yield Finding("connection", "skip", "no relay is set; the worker sends what is queued here")
        return
    for named in relays:
        label, sound = named.name if via or relays[1:] else "", True
        for finding in check_relay(named, app, sender):
            sound &= finding.status != "fail"
            yield finding._replace(relay=label)
        if to:
            sent = _send(to, named.name) if sound else Finding("test mail", "skip", "needs the above put right")
            yield sent._replace(relay=label)


def _send(to: Address, relay: str) -> Finding:
    mail = Mail.to(to).via(relay).subject("A test from mailq doctor")
    try:
        receipt = mail.text(f"This mail went by the relay {relay!r}, so sending works.\n").send()
    except MailqError as error:
        return Finding("test mail", "fail", str(error))
    return Finding("test mail", "ok", f"{to.email}: {receipt.reply}")
