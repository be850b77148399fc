"""The TLS settings of every connection that mailq opens."""

from __future__ import annotations

import ssl

# From Python 3.13 this is on by default. It refuses the authorities that `openssl req -x509` and MySQL make.
UNWANTED_FLAGS = ssl.VERIFY_X509_STRICT


def client_context(ca_file: str | None = None, ca_folder: str | None = None) -> ssl.SSLContext:
    """Verifies the certificate and the host name, against the given authorities or else the system's."""
    context = ssl.create_default_context(cafile=ca_file, capath=ca_folder)
    context.verify_flags &= ~UNWANTED_FLAGS
    return context
