import re
import urllib.parse
from functools import partial

from yarl import URL

from engine_service.core import limits
from engine_service.core.expressions import Scope
from engine_service.core.faults import Fault, quote
from engine_service.core.needs import HttpRequest
from engine_service.core.nodes.effect import EffectNode
from engine_service.core.nodes.fields import Field, Fields
from engine_service.core.values import Json, as_text, write_value
from ripresa.v1.graph_pb2 import HttpNode
from ripresa.v1.reason_pb2 import Reason

_METHODS = ("GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS")
HEADER_NAME = re.compile(r"[!#$%&'*+.^_`|~0-9a-z-]+")
FRAMING_HEADERS = ("content-length", "transfer-encoding")
CONTROL = re.compile(r"[\x00-\x08\x0a-\x1f\x7f]")


class Http(EffectNode):
    def __init__(self, spec: HttpNode, fields: Fields) -> None:
        super().__init__(spec, fields, timeout="30s")
        self._method = spec.method.upper() or "GET"
        if self._method not in _METHODS:
            message = f"{quote(spec.method)} is not one of {', '.join(_METHODS)}"
            fields.error("method", Reason.REASON_FIELD_INVALID, message)
        self._url = fields.parsed(
            fields.url("url", spec.url), partial(_read_url, may_be_path=bool(spec.connection))
        )
        self._query = fields.values("query", spec.query)
        self._headers = {}
        # Behind a shared proxy, another `host` would lead a connection's credentials elsewhere.
        reserved = (*FRAMING_HEADERS, "host") if spec.connection else FRAMING_HEADERS
        for name, source in sorted(spec.headers.items()):
            if not HEADER_NAME.fullmatch(name.lower()) or name.lower() in reserved:
                message = f"{quote(name)} is not a header that a flow can set"
                fields.error(f"headers.{name}", Reason.REASON_FIELD_INVALID, message)
            field = fields.text(f"headers.{name}", source)
            self._headers[name.lower()] = fields.parsed(field, _read_header)
        self._body = fields.value("body", spec.body) if spec.HasField("body") else None
        self._form = fields.values("form", spec.form) if spec.HasField("form") else None
        self._connection = fields.name("connection", spec.connection) if spec.connection else None

    def request(self, scope: Scope) -> HttpRequest:
        url = self._url(scope)
        if self._query:
            url = url.extend_query(_pairs(self._query, scope))
        headers = {name: read(scope) for name, read in self._headers.items()}
        content_type, body = self._content(scope)
        if content_type:
            headers.setdefault("content-type", content_type)
        connection = self._connection(scope) if self._connection else ""
        return HttpRequest(self._method, url, headers, body, connection)

    def _content(self, scope: Scope) -> tuple[str, bytes | None]:
        if self._form is not None:
            form = urllib.parse.urlencode(_pairs(self._form, scope))
            return "application/x-www-form-urlencoded", form.encode()
        if self._body is None:
            return "", None
        value = self._body.value(scope)
        if type(value) is str:
            return "text/plain; charset=utf-8", value.encode()
        return "application/json", write_value("the body", value)


def _read_url(value: Json, *, may_be_path: bool) -> URL:
    text = as_text(value)
    try:
        url = URL(text)
        is_whole = url.scheme in ("http", "https") and url.host
        is_path = may_be_path and text.startswith("/") and not url.absolute
        if (is_whole or is_path) and not CONTROL.search(text):
            return url
    except ValueError:
        pass
    # The URL itself is left out, as it may hold a password.
    raise Fault(
        Reason.REASON_FIELD_INVALID,
        "not an http or https URL. A value inside a URL is percent-encoded, so build on a base "
        "with one expression: {{ input.base ~ '/orders' }}",
    )


def _read_header(value: Json) -> str:
    text = as_text(value)
    if CONTROL.search(text):
        message = "a header cannot hold a line break or another control character"
        raise Fault(Reason.REASON_FIELD_INVALID, message)
    return text


def _pairs(fields: dict[str, Field], scope: Scope) -> list[tuple[str, str]]:
    values = {name: field.value(scope) for name, field in fields.items()}
    pairs, size = [], 0
    for name, value in values.items():
        for item in value if type(value) is list else [value]:
            pairs.append((name, as_text(item)))
            size += len(name) + len(pairs[-1][1])
            limits.check_size("the query or form", size, limits.STATE_BYTES)
    return pairs
