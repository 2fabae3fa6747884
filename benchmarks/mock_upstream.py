"""A Chat Completions server that costs as little as possible, for `bench_protocols.py`.

    python benchmarks/mock_upstream.py PORT

It streams one delta, or N of them where the request says `Write N deltas`.
"""

import asyncio
import json
import re
import sys
from contextlib import suppress
from functools import cache

#: Each delta is this and its number. LiteLLM ends a stream that repeats one.
DELTA = "token no. "


@cache
def reply(count):
    def event(choices, **more):
        heading = {"id": "chatcmpl-1", "object": "chat.completion.chunk", "created": 1, "model": "mock"}
        return f"data: {json.dumps({**heading, 'choices': choices, **more})}\n\n"

    def delta(finish=None, **fields):
        return event([{"index": 0, "delta": fields, "finish_reason": finish}])

    usage = {"prompt_tokens": 9, "completion_tokens": count, "total_tokens": 9 + count}
    events = [delta(role="assistant", content=""), *(delta(content=f"{DELTA}{n}") for n in range(count))]
    events += [delta("stop"), event([], usage=usage), "data: [DONE]\n\n"]
    head = "HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n"
    return (head + "".join(f"{len(each):x}\r\n{each}\r\n" for each in [*events, ""])).encode()


async def serve(reader, writer):
    with suppress(asyncio.IncompleteReadError, ConnectionError):
        while True:
            head = await reader.readuntil(b"\r\n\r\n")
            if not head.startswith(b"POST"):
                writer.write(b"HTTP/1.1 404 Not Found\r\nContent-Length: 0\r\n\r\n")
                continue
            body = await reader.readexactly(int(re.search(rb"(?i)content-length: *(\d+)", head)[1]))
            wanted = re.search(rb"Write (\d+) deltas", body)
            writer.write(reply(int(wanted[1]) if wanted else 1))
            await writer.drain()
    writer.close()


async def main():
    async with await asyncio.start_server(serve, "127.0.0.1", int(sys.argv[1]), limit=2**20) as server:
        await server.serve_forever()


if __name__ == "__main__":
    asyncio.run(main())
