"""The newest OAuth refresh token. Providers replace theirs, and the one in the settings then runs out."""

from __future__ import annotations

import hashlib
import logging
import os
import threading

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from mailq.delivery.relays.storage import WRITE_WAIT_S, Storage
from mailq.errors import MailqError
from mailq.jobs.store import Swap

_PREFIX = "aes-gcm:"
_NONCE_BYTES = 12

log = logging.getLogger("mailq")


class RefreshToken:
    """Kept in the store, for other processes and for the next start. Its methods block.

    It is encrypted with the configured token, which is long, random and not in the store, so a dump is of no use.
    """

    def __init__(self, configured: str, storage: Storage) -> None:
        self._configured, self._storage = configured.encode(), storage
        self._cipher = AESGCM(hashlib.sha256(b"mailq refresh token\0" + self._configured).digest())
        # By the configured token, so that setting another starts afresh.
        self._name = "oauth:" + hashlib.sha256(self._configured).hexdigest()
        self._token = self._stored = configured

    def newest(self) -> str:
        try:
            store = self._storage.store_if_any()
            value = store and store.get([self._name]).get(self._name)
            # If the store has not changed, ours is no older: it may have failed to be saved.
            if value and (stored := self._decrypt(value)) != self._stored:
                self._token = self._stored = stored
        except (MailqError, InvalidTag, ValueError) as error:
            reason = error if isinstance(error, MailqError) else "the stored one is damaged"
            log.warning("can't look for a newer OAuth refresh token: %s", reason)
        return self._token

    def replace(self, token: str | None) -> None:
        self._token = token or self._token
        if self._token != self._stored:
            saving = threading.Thread(target=self._save, args=[self._token], name="mailq-oauth", daemon=False)
            saving.start()
            saving.join(WRITE_WAIT_S)

    def _save(self, token: str) -> None:
        nonce, name = os.urandom(_NONCE_BYTES), self._name
        value = _PREFIX + (nonce + self._cipher.encrypt(nonce, token.encode(), None)).hex()
        try:
            store = self._storage.store
            while not store.swap([Swap(name, store.get([name]).get(name), value)])[0]:
                pass
            self._stored = token
        except MailqError as error:
            log.warning("can't save the new OAuth refresh token, so a restart would use an older one: %s", error)

    def _decrypt(self, value: str) -> str:
        data = bytes.fromhex(value.removeprefix(_PREFIX))
        if value.startswith(_PREFIX):
            return self._cipher.decrypt(data[:_NONCE_BYTES], data[_NONCE_BYTES:], None).decode()
        # Format 1: 16 bytes of salt, and the token XOR a SHAKE-256 stream.
        stream = hashlib.shake_256(data[:16] + self._configured).digest(len(data[16:]))
        return bytes(a ^ b for a, b in zip(data[16:], stream, strict=True)).decode()
