"""The newest OAuth refresh token. Providers replace theirs, and the one in the settings then runs out."""

from __future__ import annotations

import hashlib
import logging
import os
import threading

from mailq.delivery.relays.storage import WRITE_WAIT_S, Storage
from mailq.errors import MailqError
from mailq.jobs.operations import edit_value

_SALT = 16  # bytes

log = logging.getLogger("mailq")


class RefreshToken:
    """Kept in the store, for other processes and for the next start. Its methods block."""

    def __init__(self, configured: str, storage: Storage) -> None:
        self._key, self._storage = configured.encode(), storage
        # By the configured token, so that setting another starts afresh.
        self._name = "oauth:" + hashlib.sha256(self._key).hexdigest()
        self._token = self._stored = configured

    def newest(self) -> str:
        try:
            store = self._storage.store_if_any()
            value = store and store.get([self._name]).get(self._name)
        except MailqError as error:
            log.warning("can't look for a newer OAuth refresh token: %s", error)
            return self._token
        # If the store has not changed, ours is no older: it may have failed to be saved.
        if value and (stored := self._open(value)) != self._stored:
            self._token = self._stored = stored
        return self._token

    def replace(self, token: str | None) -> None:
        self._token = token or self._token
        if self._token != self._stored:
            saving = threading.Thread(target=self._save, args=[self._token], name="mailq-oauth", daemon=False)
            saving.start()
            saving.join(WRITE_WAIT_S)

    def _save(self, token: str) -> None:
        try:
            edit_value(self._storage.store, self._name, lambda _: self._seal(token))
            self._stored = token
        except MailqError as error:
            log.warning("can't save the new OAuth refresh token, so a restart would use an older one: %s", error)

    def _seal(self, token: str) -> str:
        salt = os.urandom(_SALT)
        return (salt + self._mask(salt, token.encode())).hex()

    def _open(self, value: str) -> str:
        sealed = bytes.fromhex(value)
        return self._mask(sealed[:_SALT], sealed[_SALT:]).decode()

    def _mask(self, salt: bytes, data: bytes) -> bytes:
        """A dump of the store is of no use without the configured token, which is long, random and not in it."""
        pad = hashlib.shake_256(salt + self._key).digest(len(data))
        return bytes(a ^ b for a, b in zip(data, pad, strict=True))
