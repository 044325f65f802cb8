"""Makes one attempt at an `http` node's request, and says what it saw."""

import asyncio
from collections.abc import Sequence
from datetime import UTC, datetime
from functools import partial
from typing import Self

from yarl import URL

from engine_service.capacity.memory import SMALL_BYTES, USUAL_GROWTH, make_room, make_room_to_parse
from engine_service.capacity.slices import QUICK_BYTES, compute
from engine_service.core import limits, outcomes, urls
from engine_service.core.connections import MASK
from engine_service.core.faults import Fault, quote
from engine_service.core.needs import Effect, HttpRequest, Reply
from engine_service.core.statuses import is_success, retry_after
from engine_service.core.values import Json, encode
from engine_service.effects import http_replies as replies
from engine_service.effects.addresses import Network
from engine_service.effects.credentials import NO_CREDENTIALS, Credentials
from engine_service.effects.http_connections import CannotConnect, Connections
from engine_service.effects.http_exchange import READ_ONLY, Connection, write_request
from engine_service.effects.http_parsing import HEADER_BYTES, HEADERS_TOO_LARGE, IncomingReply
from engine_service.logs import log
from ripresa.text import write_duration
from ripresa.v1.reason_pb2 import Reason

_MOST_REDIRECTS = 10
_REDIRECTS = (301, 302, 303, 307, 308)
# Any other header of the flow's own may be a credential, and stays at its origin.
_HARMLESS_HEADERS = ("accept", "content-type", "content-encoding", "idempotency-key")
_USUAL_HEADERS = {"user-agent": "ripresa", "accept": "*/*", "accept-encoding": "gzip, deflate"}


class HttpClient:
    def __init__(self, allowed: Sequence[Network]) -> None:
        self.connections = Connections(allowed)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        self.connections.close()

    async def send(
        self, effect: Effect, request: HttpRequest, credentials: Credentials = NO_CREDENTIALS
    ) -> Reply | Fault:
        return await _Attempt(self.connections, effect, request, credentials).make()


class _Attempt:
    """One request, and the requests that its redirects lead to. Each of them is a hop."""

    def __init__(
        self,
        connections: Connections,
        effect: Effect,
        request: HttpRequest,
        credentials: Credentials,
    ) -> None:
        self._connections, self._effect = connections, effect
        # An `at_most_once` request avoids the small risk of a connection that is being closed.
        self._shares_connections = not (effect.at_most_once or "connection" in request.headers)
        self._request, self._credentials = request, credentials
        self._shown = f"{request.method} {request.shown_url or urls.shown(request.url)}"
        # The current hop.
        self._method, self._url, self._body = request.method, request.url, request.body
        self._headers = {"idempotency-key": effect.idempotency_key, **effect.trace_headers}
        self._headers |= request.headers | credentials.headers
        # Its answer. The status is 0 until there is one.
        self._status = 0
        self._reply_headers: dict[str, str] = {}
        self._why_not_followed = ""
        # What has happened so far.
        self._redirects = 0
        self._may_have_arrived = False
        self._work_may_be_done = self._work_is_done = False

    async def make(self) -> Reply | Fault:
        try:
            async with asyncio.timeout(self._effect.timeout.total_seconds()) as time_limit:
                raw = await self._fetch(time_limit)
            headers, wants_bytes = self._reply_headers, self._request.wants_bytes
            read = partial(
                replies.as_output, self._status, headers, raw, self._credentials, wants_bytes
            )
            coding = replies.coding_of(headers)
            if len(raw) <= QUICK_BYTES and not coding:
                output = read()
            else:
                content = await compute(replies.content_of, raw, coding) if coding else raw
                await make_room_to_parse(content)
                output = await compute(read)
        except Exception as error:
            # Whatever went wrong, the walk must hear of it, or it would send the request again.
            return self._failed(*self._explain(error))
        if not is_success(self._status):
            return self._bad_status(output)
        return Reply(output, {"request": self._shown, "status": str(self._status)})

    # Hops

    async def _fetch(self, time_limit: asyncio.Timeout) -> bytes:
        while True:
            self._status, self._reply_headers = 0, {}
            url, connection = self._url, await self._send()
            try:
                reply = connection.reply
                self._status, headers = reply.status, replies.read_headers(reply.headers)
                if len(encode(headers)) > HEADER_BYTES:
                    raise Fault(Reason.REASON_PAYLOAD_TOO_LARGE, HEADERS_TOO_LARGE)
                self._reply_headers = headers
                if self._status not in _REDIRECTS or not self._redirect(reply):
                    await _read_body(connection, headers, time_limit)
                    return bytes(reply.body)
            finally:
                if connection.finish(keep=self._shares_connections):
                    self._connections.keep(url, connection)

    async def _send(self) -> Connection:
        """Gives the connection once the head of the reply has come."""
        headers = _USUAL_HEADERS | self._headers
        if not self._shares_connections:
            headers.setdefault("connection", "close")
        request = write_request(self._method, self._url, headers, self._body)
        used = self._connections.take_idle(self._url) if self._shares_connections else None
        while True:
            connection = used or await self._connections.open(self._url)
            self._may_have_arrived = True
            try:
                connection.send(request, SMALL_BYTES)
                await connection.read_head()
                return connection
            except BaseException as error:
                connection.finish(keep=False)
                # The server may just have closed the idle connection. Only a read is sent again.
                was_stale = used and isinstance(error, OSError) and not used.reply.has_begun
                if not (was_stale and self._method in READ_ONLY):
                    raise
            used = None

    def _redirect(self, reply: IncomingReply) -> bool:
        """Makes the next hop ready, or notes why there is none."""
        if self._status == 303 and self._method not in READ_ONLY:
            self._work_is_done = True  # "See Other" points to the result of a request.
        elif self._status in (301, 302) and self._method not in READ_ONLY:
            self._work_may_be_done = True  # It may mean "ask there instead" or "done, see there".
        location = (reply.header(b"location") or b"").decode(errors="surrogateescape")
        if not location:
            self._why_not_followed = " with no `location`"
        elif (url := urls.resolve(self._url, location)) is None:
            # Redacted first, since a secret that is cut in two can no longer be found.
            where = self._credentials.redact(self._reply_headers["location"]).partition("?")[0]
            where = MASK if self._credentials.has_secret_url else where
            self._why_not_followed = f": it moved to {quote(where)}, which is no http or https URL"
        elif self._work_may_be_done and (self._method == "POST" or self._effect.at_most_once):
            who = "a POST" if self._method == "POST" else "an `at_most_once` request"
            self._why_not_followed = f": it moved to {self._show(url)}, and {who} does not follow"
        elif self._would_give_away_a_secret(url):
            self._why_not_followed = f": it moved to {url.origin()}, which must not get its secrets"
        elif self._redirects == _MOST_REDIRECTS:
            self._why_not_followed = f": it was redirected more than {_MOST_REDIRECTS} times"
        else:
            self._move_to(url)
        return not self._why_not_followed

    def _would_give_away_a_secret(self, url: URL) -> bool:
        credentials = self._credentials
        if urls.same_origin(url, self._request.url):
            return False
        # A server that has moved often repeats the path and the query in its `Location`.
        return credentials.stays_at_origin or (
            credentials.has_secret_url and credentials.redact(str(url)) != str(url)
        )

    def _move_to(self, url: URL) -> None:
        dropped: set[str] = set()
        if not urls.same_origin(url, self._url):
            # They stay dropped even if a later redirect leads back to the first origin: another
            # server must not choose where a request with credentials goes.
            dropped = {*self._request.headers, "authorization"}.difference(_HARMLESS_HEADERS)
            dropped.update(self._credentials.headers)
        if self._status == 303 and self._method != "HEAD":
            self._method, self._body = "GET", None
            dropped.update(("content-type", "content-encoding", "idempotency-key"))
        self._url, login = urls.take_login(url)
        self._headers = login | {k: v for k, v in self._headers.items() if k not in dropped}
        self._redirects += 1

    # What to report

    def _explain(self, error: Exception) -> tuple[Reason.ValueType, str, bool]:
        """The reason, the cause, and whether another attempt would end the same way."""
        match error:
            case Fault():
                return error.reason, error.message, True
            case TimeoutError():
                what = "no connection" if not self._may_have_arrived else "no answer"
                what = "the reply did not end" if self._status else f"there was {what}"
                cause = f"{what} within {write_duration(self._effect.timeout)}"
                return Reason.REASON_EFFECT_TIMEOUT, cause, False
            case CannotConnect():
                return Reason.REASON_CONNECTION_FAILED, f"could not connect: {error}", False
            case OSError() | replies.CutShort():
                cause = "the reply was cut short" if self._status else "the connection broke"
                return Reason.REASON_CONNECTION_FAILED, cause, False
        # Without its message, which may quote a secret.
        log.error("an HTTP request failed with an unexpected %s", type(error).__name__)
        return Reason.REASON_INTERNAL, f"the engine met an unexpected {type(error).__name__}", True

    def _failed(self, reason: Reason.ValueType, cause: str, final: bool) -> Fault:
        output: dict[str, Json] = {}
        if self._status:
            output = replies.without_body(self._status, self._reply_headers, self._credentials)
            too_large = reason == Reason.REASON_PAYLOAD_TOO_LARGE
            lost = Fault(reason if too_large else Reason.REASON_PAYLOAD_INVALID, cause)
            output |= replies.body_error(lost)
            if not is_success(self._status):
                return self._bad_status(output)
        message = self._message(
            f" answered {self._status}, but {cause}" if output else f": {cause}"
        )
        if self._status or self._work_is_done:
            return outcomes.spoiled(reason, message, output, final=final or self._work_is_done)
        report = outcomes.unanswered if self._may_have_arrived else outcomes.unsent
        return report(reason, message, final=final)

    def _bad_status(self, output: dict[str, Json]) -> Fault:
        message = self._message(f" answered {self._status}{self._why_not_followed}")
        if self._work_is_done:
            return outcomes.spoiled(Reason.REASON_HTTP_STATUS, message, output, final=True)
        pause = retry_after(self._reply_headers.get("retry-after", ""), datetime.now(UTC))
        failure = outcomes.bad_status(self._status, message, output, pause)
        if self._work_may_be_done:
            failure.outcome = outcomes.Outcome.UNKNOWN
        return failure

    def _message(self, what: str) -> str:
        route = f", redirected to {self._show(self._url)}" if self._redirects else ""
        if route and what.startswith(" "):
            route += ","
        return f"{self._shown}{self._credentials.redact(route + what)}"

    def _show(self, url: URL) -> str:
        """For a URL that a server chose. A secret in it is masked before the URL is shortened."""
        if self._credentials.has_secret_url:
            return f"{url.origin()}/{MASK}"  # Any part of its path may be the connection's.
        return urls.shown(url.with_path(self._credentials.redact(url.raw_path), encoded=True))


async def _read_body(
    connection: Connection, headers: dict[str, str], time_limit: asyncio.Timeout
) -> None:
    """Reads the body as it was sent, but stops as soon as it is over the limit."""
    await connection.read_body(SMALL_BYTES)
    start, coding = connection.reply.body, replies.coding_of(headers)
    if len(start) > SMALL_BYTES or (coding and replies.inflates_past(SMALL_BYTES, start, coding)):
        stated = 0 if coding else int(connection.reply.header(b"content-length") or 0)
        # This wait is the engine's doing, and so is not taken from the server's time.
        loop = asyncio.get_running_loop()
        left = (time_limit.when() or 0) - loop.time()
        time_limit.reschedule(None)
        await make_room(USUAL_GROWTH * min(stated or limits.PAYLOAD_BYTES, limits.PAYLOAD_BYTES))
        time_limit.reschedule(loop.time() + left)
        await connection.read_body(replies.RAW_BYTES)
