"""Usage: relay.py FROM=TO...

Forwards connections. Each address is a port of loopback or the path of a unix socket. Prints a line once it listens.
"""

import asyncio
import os
import sys
from contextlib import closing, suppress
from functools import partial


async def pour(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    with closing(writer), suppress(OSError):
        while data := await reader.read(1 << 16):
            writer.write(data)
            await writer.drain()


async def forward(target: str, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    with closing(writer), suppress(OSError):
        if target.isdigit():
            answers, requests = await asyncio.open_connection("127.0.0.1", int(target))
        else:
            answers, requests = await asyncio.open_unix_connection(target)
        await asyncio.gather(pour(reader, requests), pour(answers, writer))


async def main(routes: list[str]) -> None:
    # The two ends run as different users.
    os.umask(0)
    for source, target in (route.split("=") for route in routes):
        if source.isdigit():
            await asyncio.start_server(partial(forward, target), "127.0.0.1", int(source))
        else:
            await asyncio.start_unix_server(partial(forward, target), source)
    print("listening", flush=True)
    await asyncio.Future()


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1:]))
