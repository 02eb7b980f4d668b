"""Small reads from gs:// and s3://, one by one and overlapped, with 20 ms added to each request.

    python -m benchmarks.object_reads

The real clients talk to a loopback server that gives every GET the same 2 kB: the emulators that the tests use spend
longer on a request than the clients do, and would be what is measured.
"""

import asyncio
import contextlib
import multiprocessing
import os
import socket
import statistics
import time

from tests.support.network import loopback_only
from transforms import storage

DELAY_SECONDS = 0.02
BODY = bytes(2000)


def serve(listener: socket.socket) -> None:
    async def answer(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with contextlib.suppress(asyncio.IncompleteReadError):
            while await reader.readuntil(b"\r\n\r\n"):
                await asyncio.sleep(DELAY_SECONDS)
                writer.write(b"HTTP/1.1 206 Partial Content\r\nContent-Length: %d\r\n\r\n%s" % (len(BODY), BODY))

    async def run() -> None:
        await (await asyncio.start_server(answer, sock=listener)).serve_forever()

    asyncio.run(run())


def files_per_second(scheme: str, count: int, overlapped: bool) -> float:
    store = storage.store_for(f"{scheme}://bucket")
    spans = [(f"{scheme}://bucket/{number}.jpg", 0, len(BODY)) for number in range(count)]
    start = time.perf_counter()
    results = list(store.read_many(spans)) if overlapped else [store.read(*span) for span in spans]
    seconds = time.perf_counter() - start
    if results != [BODY] * count:
        raise SystemExit("wrong bytes were read")
    return count / seconds


def main() -> None:
    with loopback_only(), socket.create_server(("127.0.0.1", 0)) as listener:
        multiprocessing.Process(target=serve, args=(listener,), daemon=True).start()
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        os.environ.update(
            STORAGE_EMULATOR_HOST=url, AWS_ENDPOINT_URL=url, AWS_ACCESS_KEY_ID="test", AWS_SECRET_ACCESS_KEY="test"
        )
        for scheme in ("gs", "s3"):
            serial = statistics.median(files_per_second(scheme, 25, overlapped=False) for _ in range(3))
            overlapped = statistics.median(files_per_second(scheme, 1000, overlapped=True) for _ in range(3))
            print(
                f"{scheme}://  {serial:.0f} files/s one by one, {overlapped:.0f} overlapped: {overlapped / serial:.1f}x"
            )


if __name__ == "__main__":
    main()
