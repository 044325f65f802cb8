"""Passes webhooks' deliveries to the engine, which verifies them. This holds no secret."""

import asyncio
from functools import lru_cache

from aiohttp import web

import ripresa
from ripresa.v1.webhook_service_pb2 import DeliverRequest

ROUTE = r"/hooks/{slug:hook_[A-Za-z0-9_-]{1,64}}"

_LARGEST_BODY = 1 << 20
# Anyone can send a body, so together they may take only this much memory, and only for so long.
_MOST_BYTES_HELD = 64 << 20
# A body this small is taken all the same, so that a flood of large ones cannot shut it out.
_SMALL_BODY = 64 << 10
_SENDING_SECONDS = 10
_ENGINE_SECONDS = 10

_STATUSES = {
    "signature_invalid": 401,
    "signature_stale": 401,
    "token_invalid": 404,
    "webhook_not_found": 404,
    "payload_invalid": 400,
    "payload_too_large": 413,
}


class Webhooks:
    def __init__(self, engine: ripresa.AsyncClient) -> None:
        # The slug is the call's token. All it allows is to have a delivery verified.
        self._client_for = lru_cache(maxsize=1_024)(engine.as_caller)
        self._bytes_held = 0

    async def receive(self, request: web.Request) -> web.Response:
        body = bytearray()
        try:
            is_too_large = not await self._read(request, body)
            delivery = DeliverRequest(
                headers=_headers(request),
                body=b"" if is_too_large else bytes(body),
                is_too_large=is_too_large,
            )
            return await self._deliver(request.match_info["slug"], delivery)
        finally:
            self._bytes_held -= len(body)

    async def _read(self, request: web.Request, body: bytearray) -> bool:
        """False as soon as the body is known to be over the limit."""
        if (request.content_length or 0) > _LARGEST_BODY:
            return False
        try:
            async with asyncio.timeout(_SENDING_SECONDS):
                while len(body) <= _LARGEST_BODY and (piece := await request.content.readany()):
                    body += piece
                    self._bytes_held += len(piece)
                    if self._bytes_held > _MOST_BYTES_HELD and len(body) > _SMALL_BODY:
                        raise web.HTTPServiceUnavailable(text="overloaded")
        except TimeoutError:
            raise web.HTTPRequestTimeout from None
        return len(body) <= _LARGEST_BODY

    async def _deliver(self, slug: str, delivery: DeliverRequest) -> web.Response:
        """A sender is told only the reason's name. `ListDeliveries` has the rest."""
        try:
            async with asyncio.timeout(_ENGINE_SECONDS):
                return web.Response(text=(await self._client_for(slug).call(delivery)).reply)
        except TimeoutError:
            status, reason = 503, ""
        except ripresa.Error as error:
            # What may pass is a 5xx, so that the sender tries again.
            usual = 422 if isinstance(error, ripresa.Invalid) else 503
            status, reason = _STATUSES.get(error.reason, usual), error.reason
        if status == 404:
            reason = "webhook_not_found"
        elif delivery.is_too_large:
            status, reason = 413, "payload_too_large"
        return web.Response(status=status, text=reason or "unavailable")


def _headers(request: web.Request) -> dict[str, str]:
    """Without the cookies, which may hold a session of the console."""
    headers = {
        name.decode(errors="replace").lower(): value.decode(errors="replace")
        for name, value in request.raw_headers
    }
    headers.pop("cookie", None)
    return headers
