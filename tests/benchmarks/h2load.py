"""A neutral caller: `h2load` sends one request again and again, so no side's client is measured."""

import asyncio
import re
import tempfile
from subprocess import PIPE
from typing import NamedTuple

CONNECTIONS, STREAMS = 4, 16
CALLERS = CONNECTIONS * STREAMS


class Request(NamedTuple):
    """A POST over HTTP/2 that starts one run, and is answered when that has ended."""

    url: str
    headers: dict[str, str]
    body: bytes


async def send(request, count):
    """Requests a second. It reads no answer's body, so count the runs in the store afterwards."""
    options = [f"--clients={CONNECTIONS}", f"--max-concurrent-streams={STREAMS}"]
    options += [f"--header={name}: {value}" for name, value in request.headers.items()]
    with tempfile.NamedTemporaryFile(buffering=0) as body:
        body.write(request.body)
        options += [f"--requests={count}", f"--data={body.name}", request.url]
        process = await asyncio.create_subprocess_exec("h2load", *options, stdout=PIPE)
        report = (await process.communicate())[0].decode()
    assert f"status codes: {count} 2xx" in report, report
    return float(re.search(r"([\d.]+) req/s", report)[1])
