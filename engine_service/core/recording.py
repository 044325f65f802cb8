"""The requests of a simulation, as JSON that a flow test can compare."""

import contextlib
from collections.abc import Collection, Hashable, Iterable

from engine_service.core import limits, needs
from engine_service.core.faults import Fault
from engine_service.core.media import ContentType, write_base64
from engine_service.core.paced import paced
from engine_service.core.values import Json, decode, paced_encode
from ripresa.v1.engine_service_pb2 import RecordedRequest

FIELDS = {
    "http": (
        *("method", "connection", "url", "path", "query", "headers"),
        *("body", "body_base64", "form"),
    ),
    "action": ("server", "command", "arguments"),
    "notify": ("to", "emails", "subject", "body"),
    "subflow": ("flow", "input"),
}
_MOST_BYTES = 16 * limits.MIB


class Recording:
    def __init__(self, nodes: Collection[str] = ()) -> None:
        """Only these nodes' requests are kept, since each may be large."""
        self.requests: list[RecordedRequest] = []
        self._nodes = frozenset(nodes)
        self._by_visit: dict[Hashable, RecordedRequest] = {}
        self._size = 0

    def note(self, node: str, need: needs.Effect | needs.Call, visit: Hashable) -> None:
        """Raises `Fault` once it holds too much."""
        if node not in self._nodes:
            return
        if visit not in self._by_visit:
            text = paced_encode(_describe(need.request if isinstance(need, needs.Effect) else need))
            self._size += len(text)
            limits.check_size("the record of requests", self._size, _MOST_BYTES)
            self.requests.append(RecordedRequest(node=node, request_json=text.decode()))
            self._by_visit[visit] = self.requests[-1]
        self._by_visit[visit].attempts += 1


def _describe(request: needs.Request | needs.Call) -> dict[str, Json]:
    match request:
        case needs.HttpRequest(method, url, headers, body, connection):
            return {
                "method": method,
                "connection": connection or None,
                "url": str(url),
                "path": url.raw_path,
                "query": _by_name(url.query.items()),
                "headers": headers,
                **(
                    _content(body, ContentType.read(headers.get("content-type", "")))
                    if request.form is None
                    else {"form": _by_name(request.form)}
                ),
            }
        case needs.AgentRequest(server, command, arguments):
            return {"server": server, "command": command, "arguments": decode(arguments)}
        case needs.MailRequest(subject, text, to, emails):
            return {"to": to, "emails": emails, "subject": subject, "body": text}
        case needs.Call():
            return {"flow": request.flow, "input": request.input}


def _content(body: bytes | None, content_type: ContentType) -> dict[str, Json]:
    if body is None:
        return {"body": None}
    content: dict[str, Json] = {"body_base64": write_base64(body)}
    with contextlib.suppress(ValueError, RecursionError, Fault):
        content["body"] = text = content_type.decode(body)
        if content_type.is_json:
            content["body"] = decode(text)
    return content


def _by_name(pairs: Iterable[tuple[str, Json]]) -> dict[str, Json]:
    """A name that is repeated has a list."""
    values: dict[str, list[Json]] = {}
    for name, value in paced(list(pairs)):
        values.setdefault(name, []).append(value)
    return {name: each if len(each) > 1 else each[0] for name, each in paced(values.items())}
