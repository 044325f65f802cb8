"""The event stream that keeps a run's page up to date.

It asks the engine again and again, where `WatchRun` would send every step that the run has ever
made. Asking also notices what no change of the run announces: that it is late or deleted, that the
token is revoked, or that the engine has stopped answering. Any of the last three ends the stream.
The page's script then says that the page is out of date, and learns why from its next attempt.
"""

import asyncio
import contextlib
from collections.abc import AsyncIterator

import msgspec
from aiohttp import web

import ripresa
from ripresa_console.page import Page
from ripresa_console.patches import patch
from ripresa_console.story.telling import glance_at, read_run, tell

# In seconds. The pause doubles for as long as nothing changes.
_SHORTEST_PAUSE, _LONGEST_PAUSE = 0.5, 2
_PATIENCE = 5


async def changes(page: Page) -> web.StreamResponse:
    events = _events(page)
    # Until the stream has begun, an error can still be told by its status.
    first = await anext(events)
    headers = {"content-type": "text/event-stream", "x-accel-buffering": "no"}
    response = web.StreamResponse(headers=headers)
    await response.prepare(page.request)
    with contextlib.suppress(ripresa.Error, TimeoutError, ConnectionError):
        await response.write(first)
        async for event in events:
            await response.write(event)
    return response


async def _events(page: Page) -> AsyncIterator[bytes]:
    """Each holds a patch to the live part of the page, or `null` as a sign of life."""
    async with asyncio.timeout(_PATIENCE):
        run, drawing = await read_run(page)
    shown, pause = None, _SHORTEST_PAUSE
    lines: list[str] = []
    while page.sessions.read(page.request):
        async with asyncio.timeout(_PATIENCE):
            version, run = run.version, await page.client.get_run(run.id)
            if run.version != version:
                run, drawing = await read_run(page)
            glance = await glance_at(page, run)
            if glance == shown:
                change, pause = None, min(2 * pause, _LONGEST_PAUSE)
            else:
                before, lines = lines, (await tell(page, drawing, glance)).split("\n")
                change, pause, shown = patch(before, lines), _SHORTEST_PAUSE, glance
        yield b"data: %b\n\n" % msgspec.json.encode(change)
        await asyncio.sleep(pause)
