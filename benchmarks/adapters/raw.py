"""The limit: pre-built, pre-stuffed bytes over RFC 2920 pipelining.

The next envelope travels with the previous body and final dot, so a message costs one round trip.
With `lock_step`, it costs the four of a server that offers no pipelining.
"""

import asyncio

from benchmarks.adapters.common import CONFIG, CONNECTIONS, HOST
from benchmarks.adapters.prebuilt import prebuilt
from benchmarks.workload import EHLO_NAME, SENDER


async def expect(reader: asyncio.StreamReader, *codes: bytes) -> None:
    for code in codes:
        while (line := await reader.readline())[3:4] == b"-":
            pass
        if not line.startswith(code):
            raise RuntimeError(f"expected {code!r}, got {line!r}")


async def work() -> None:
    todo = iter(
        [
            (
                f"MAIL FROM:<{SENDER}>\r\nRCPT TO:<{to}>\r\nDATA\r\n".encode(),
                content.replace(b"\n.", b"\n..") + b".\r\n",
            )
            for to, content in prebuilt()
        ]
    )

    async def lane() -> None:
        reader, writer = await asyncio.open_connection(HOST, CONFIG["smtp_port"])
        await expect(reader, b"220")
        writer.write(f"EHLO {EHLO_NAME}\r\n".encode())
        await expect(reader, b"250")
        held = b""
        for envelope, body in todo:
            if CONFIG.get("lock_step"):
                for command in [*envelope.splitlines(keepends=True), body]:
                    writer.write(command)
                    await expect(reader, b"354" if command == b"DATA\r\n" else b"250")
                continue
            writer.write(held + envelope)
            if held:
                await expect(reader, b"250")
            await expect(reader, b"250", b"250", b"354")
            held = body
        if held:
            writer.write(held)
            await expect(reader, b"250")
        writer.close()

    await asyncio.gather(*(lane() for _ in range(CONNECTIONS)))
