"""What TLS, signing, a rate and a suppression list cost."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

import dkim
import trustme
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from benchmarks.catalog import MAILQ, POST_OFFICE
from benchmarks.measures import drain
from benchmarks.row import Row
from benchmarks.scratch import median_seconds
from benchmarks.workload import direct_bytes, make_mail


def rows() -> Iterator[Row]:
    plain = drain(MAILQ)["drain"]
    guarded = MAILQ.having(suppressed=100_000, settings={"MAIL_RATE": "1000000/s, 100000000/day"})
    what = "Drain W1, 100,000 suppressed and a rate that never binds"
    yield Row(what, "mails/s", drain(guarded)["drain"], "the same without", plain, must=0.85)

    if os.geteuid() == 0:  # Postfix starts only as root
        ours, theirs = (drain(peer.having(postfix=True), count=2000)["drain"] for peer in (MAILQ, POST_OFFICE))
        yield Row("Drain W1 through a real Postfix", "mails/s", ours, POST_OFFICE.name, theirs)

    with tempfile.TemporaryDirectory(prefix="keys-") as name:
        folder, authority = Path(name), trustme.CA()
        authority.cert_pem.write_to_path(folder / "ca.pem")
        authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(folder / "server.pem")
        secure = MAILQ.having(settings={"MAIL_ENCRYPTION": "ssl", "MAIL_CA_FILE": f"{folder}/ca.pem"})
        yield Row(
            "Drain W1 over TLS",
            "mails/s",
            drain(secure, f"--tls={folder}/server.pem")["drain"],
            "the same without",
            plain,
        )

        key = rsa.generate_private_key(65537, 2048).private_bytes(
            serialization.Encoding.PEM, serialization.PrivateFormat.TraditionalOpenSSL, serialization.NoEncryption()
        )
        (folder / "dkim.pem").write_bytes(key)
        settings = {
            "MAIL_DKIM_DOMAIN": "sender.test",
            "MAIL_DKIM_SELECTOR": "s",
            "MAIL_DKIM_KEY_FILE": f"{folder}/dkim.pem",
        }
        ours = drain(MAILQ.having(settings=settings), count=3000)["drain"]
        theirs = median_seconds(
            lambda message: dkim.sign(message, b"s", b"sender.test", key, canonicalize=(b"relaxed", b"relaxed")),
            (direct_bytes(make_mail(seq)) for seq in range(100)),
        )
        yield Row("Drain W1 signed with RSA-2048", "mails/s", ours, "dkimpy, signing alone", 1 / theirs, must=9)
