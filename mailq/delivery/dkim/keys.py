"""DKIM keys: made, read, used, and written as DNS records."""

from __future__ import annotations

import hashlib
from base64 import b64encode
from pathlib import Path

from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ed25519, padding, rsa

from mailq.errors import ConfigError

MAX_FILE = 1 << 16


class Key:
    def __init__(self, private: rsa.RSAPrivateKey | ed25519.Ed25519PrivateKey) -> None:
        self._private = private
        self.kind, self.bits = ("rsa", private.key_size) if isinstance(private, rsa.RSAPrivateKey) else ("ed25519", 256)

    def sign(self, data: bytes) -> bytes:
        if isinstance(self._private, rsa.RSAPrivateKey):
            return self._private.sign(data, padding.PKCS1v15(), hashes.SHA256())
        return self._private.sign(hashlib.sha256(data).digest())  # RFC 8463 signs the digest

    def pem(self) -> bytes:
        form = serialization.PrivateFormat.PKCS8
        return self._private.private_bytes(serialization.Encoding.PEM, form, serialization.NoEncryption())

    def record(self) -> str:
        """The text of its TXT record."""
        key = self._private.public_key()
        if isinstance(key, rsa.RSAPublicKey):
            public = key.public_bytes(serialization.Encoding.DER, serialization.PublicFormat.SubjectPublicKeyInfo)
        else:
            public = key.public_bytes_raw()
        return f"v=DKIM1; k={self.kind}; p={b64encode(public).decode()}"


def generate_key(kind: str, bits: int = 2048) -> Key:
    return Key(rsa.generate_private_key(65537, bits) if kind == "rsa" else ed25519.Ed25519PrivateKey.generate())


def read_key(path: Path) -> Key:
    try:
        with path.open("rb") as file:
            private = serialization.load_pem_private_key(file.read(MAX_FILE), password=None)
    except OSError as error:
        problem = f"can't be read: {error.strerror}"
    except TypeError:
        problem = "has a passphrase; remove it with `openssl pkey`"
    except (ValueError, UnsupportedAlgorithm):
        problem = "is not a private key in PEM form; `mailq dkim keygen` makes one"
    else:
        if isinstance(private, ed25519.Ed25519PrivateKey) or (
            isinstance(private, rsa.RSAPrivateKey) and private.key_size >= 1024
        ):
            return Key(private)
        problem = "is neither an Ed25519 key nor an RSA key of 1024 bits or more; `mailq dkim keygen` makes one"
    raise ConfigError(f"MAIL_DKIM_KEY_FILE: {path} {problem}")
