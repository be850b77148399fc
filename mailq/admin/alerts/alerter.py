"""One worker's part in alerting: it notes failures before they are stored, and sends what is due."""

from __future__ import annotations

import logging
from collections.abc import Sequence

from mailq.admin.alerts import QUEUE, digest, jobs, webhook
from mailq.admin.alerts.digest import Alert, Digest
from mailq.delivery.trouble import Trouble, troubles
from mailq.errors import ConfigError, InvalidMail
from mailq.jobs.enqueue import NewJob, enqueue
from mailq.jobs.hooks import hooks
from mailq.jobs.info import moment
from mailq.jobs.options import EnqueueOptions
from mailq.jobs.record import Record, new_id, storable
from mailq.message.address import parse_addresses, split_addresses
from mailq.runtime.app import App

PAUSED_MS = 5 * 60_000  # a relay that is paused for longer is reported

log = logging.getLogger("mailq")


class Alerter:
    def __init__(self, app: App) -> None:
        settings, self._store = app.settings, app.store
        secret = settings.queue_alert_webhook
        self._url = webhook.check_url(secret.get_secret_value()) if secret else None
        try:
            self._to = parse_addresses(split_addresses(settings.queue_alert_to or ""))
        except InvalidMail as error:
            raise ConfigError(f"QUEUE_ALERT_TO: {error}") from None
        self._sender = (app.from_address or self._to[0]) if self._to else None
        self._tells = bool(self._url or self._to)
        self._logged: dict[str, int] = {}
        self.definitions = list(jobs.definitions(self._store, self._url))

    def failing(self, records: Sequence[Record]) -> None:
        """These are about to be stored as failed. Noted first, a failure may be told twice, but is never missed."""
        records = [record for record in records if record.queue != QUEUE]
        if records and self._tells:
            digest.edit(self._store, lambda state: state.add(records))
        if records and hooks:
            notice = jobs.HookCalls({record.id: record.ended for record in records})
            self._add(jobs.hooks_job(notice), f"{records[0].id}:{records[0].ended}")

    def tick(self) -> float:
        """A worker's chore."""
        now = self._store.now()
        for name, trouble in troubles(self._store).items():
            if now - trouble.since > PAUSED_MS and self._logged.get(name) != trouble.since:
                self._report_relay(name, trouble)
                self._logged[name] = trouble.since
        if not self._tells:
            return 5
        state = digest.read(self._store)
        if state.is_due(now):
            state = digest.edit(self._store, lambda state: state.write_up(now))
        for alert in state.outgoing:
            self._send(alert)
        return 1

    def _report_relay(self, name: str, trouble: Trouble) -> None:
        since = f"{moment(trouble.since):%Y-%m-%d %H:%M:%S} UTC"
        how = "paused" if trouble.paused else "partly paused"
        summary = storable(f"sending on relay {name} has been {how} since {since}: {trouble.reason}", 1000)
        log.error("%s", summary)
        if hooks:
            self._add(jobs.hooks_job(jobs.HookCalls(relays={name: summary})), f"{name[:64]}:{trouble.since}")

        def note(state: Digest) -> None:
            if state.relays.get(name) != trouble.since:
                state.relays[name] = trouble.since
                text = f"The {summary}\nMail is kept, and goes when the relay works again. See `mailq doctor`."
                state.outgoing.append(Alert(new_id(), "sending is paused", text))

        if self._tells:
            digest.edit(self._store, note)

    def _send(self, alert: Alert) -> None:
        """Another worker may be doing the same, or may have died halfway; the keys see to that."""
        alert = Alert(alert.id, alert.title, f"{alert.text}\nStore: {self._store.where}")
        if self._url:
            self._add(jobs.webhook_job(alert), alert.id)
        if self._sender:
            self._add(jobs.mail_job(alert, self._sender, self._to), alert.id)

        def strike(state: Digest) -> None:
            state.outgoing = [other for other in state.outgoing if other.id != alert.id]

        digest.edit(self._store, strike)

    def _add(self, draft: NewJob, key: str) -> None:
        now = self._store.now()
        where = EnqueueOptions(QUEUE, 0, jobs.ATTEMPTS, f"alert:{draft.name}:{key}", now, now, None)
        enqueue(self._store, [(draft, where)], bulk=False)
