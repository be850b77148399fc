"""Prints mail and sends none."""

from __future__ import annotations

import email
import email.policy
import sys

from mailq.drivers.parcel import Fate, Kind, Parcel


class LogDriver:
    where = "log (prints mail, sends none)"

    def submit(self, parcel: Parcel) -> None:
        message = email.message_from_string(b"".join(parcel.content).decode(), policy=email.policy.default)
        lines = [f"----- mail from {parcel.sender} to {', '.join(parcel.recipients)}"]
        lines += [f"{name}: {value}" for name, value in message.items() if not name.startswith(("Content-", "MIME-"))]
        for part in message.walk():
            content = part.get_payload(decode=True)
            if not isinstance(content, bytes):
                continue
            if part.get_content_maintype() == "text" and not part.get_filename():
                lines += [f"--- {part.get_content_type()}", *content.decode(errors="replace").splitlines()]
            else:
                lines.append(f"--- {part.get_filename()} ({part.get_content_type()}, {len(content):,} bytes)")
        encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
        print("\n".join(lines).encode(encoding, "replace").decode(encoding), flush=True)
        parcel.finish_all(Fate(Kind.ACCEPTED, "printed, not sent"))

    def withdraw(self) -> None:
        """Nothing ever waits."""

    async def close(self) -> None:
        """Nothing is open."""
