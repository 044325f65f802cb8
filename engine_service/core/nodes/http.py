import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import TypeVar

from google.protobuf.struct_pb2 import Value
from msgspec import UNSET
from yarl import URL

from engine_service.core import urls
from engine_service.core.expressions import Missing, Scope
from engine_service.core.faults import Fault, quote
from engine_service.core.media import ContentType
from engine_service.core.needs import HttpRequest
from engine_service.core.nodes import http_bodies as bodies
from engine_service.core.nodes.effect import EffectNode
from engine_service.core.nodes.fields import Field, Fields, bare_scope
from engine_service.core.paced import paced, paced_sort
from engine_service.core.pacing import pace
from engine_service.core.values import Json
from ripresa.v1.graph_pb2 import HttpNode
from ripresa.v1.reason_pb2 import Reason

T = TypeVar("T")

_METHODS = ("GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS")
_HEADER_NAME = re.compile(r"[!#$%&'*+.^_`|~0-9a-z-]+")
FRAMING_HEADERS = ("content-length", "transfer-encoding")
_NO_BODY = bodies.Body("", None)


class Http(EffectNode):
    def __init__(self, spec: HttpNode, fields: Fields) -> None:
        super().__init__(spec, fields, timeout="30s")
        self._method = spec.method.upper() or "GET"
        if self._method not in _METHODS:
            message = f"{quote(spec.method)} is not one of {', '.join(_METHODS)}"
            fields.error("method", Reason.REASON_FIELD_INVALID, message)
        self._url = _read_url(spec, fields)
        self._query = fields.values("query", spec.query)
        if _is_fixed(*self._query.values()):
            with _checking(fields, "query"):
                self._query_fields(bare_scope())
        self._headers = _read_headers(spec, fields)
        self._content = _Content(spec, fields)
        self._connection = fields.name("connection", spec.connection) if spec.connection else None

    def request(self, scope: Scope) -> HttpRequest:
        url, headers = urls.take_login(self._url(scope))
        if self._query:
            url = url.extend_query(self._query_fields(scope))
        for name, field in self._headers.items():
            pace()
            if (text := _within(field.name, bodies.read_header, _value(field, scope))) is not None:
                headers[name] = text
        body = self._content.build(scope, headers.get("content-type", ""))
        if body.content_type:
            headers["content-type"] = body.content_type
        return HttpRequest(
            self._method,
            url,
            headers,
            body.content,
            self._connection(scope) if self._connection else "",
            wants_bytes="body_base64" in self.read_fields,
            form=body.form,
        )

    def _query_fields(self, scope: Scope) -> list[tuple[str, str]]:
        values = _values(self._query, scope)
        return _within("http.query", bodies.flatten, "the query", values, urls.URL_BYTES)


class _Content:
    """The fields that make up a request's body."""

    def __init__(self, spec: HttpNode, fields: Fields) -> None:
        self._name = spec.WhichOneof("content") or ("files" if spec.files.fields else "")
        self._body = None
        if self._name == "body":
            self._body = fields.value("body", spec.body)
        elif self._name == "body_base64":
            self._body = fields.text("body_base64", spec.body_base64)
        self._form = fields.values("form", spec.form)
        self._files = fields.values("files", spec.files)
        if self._name and not spec.method:
            message = "without it this is a GET, whose body most servers ignore; add `method: POST`"
            fields.warning("method", Reason.REASON_FIELD_CONFLICT, message)
        if self._name:
            self._check(spec, fields)

    def build(self, scope: Scope, content_type: str) -> bodies.Body:
        if not self._name:
            return _NO_BODY
        if self._body:
            build = bodies.from_value if self._name == "body" else bodies.from_base64
            return _within(self._body.name, build, self._body.value(scope), content_type)
        form, files = _values(self._form, scope), _values(self._files, scope) or None
        place = "http.files" if files else "http.form"
        return _within(place, bodies.from_form, form, files, content_type)

    def _check(self, spec: HttpNode, fields: Fields) -> None:
        """Reports as much as can be told before a run."""
        refuse = partial(fields.error_on_save, reason=Reason.REASON_FIELD_INVALID)
        if self._body and self._files:
            return refuse("files", message=f"files go with `form`, not with `{self._name}`")
        headers = {name.lower(): source for name, source in paced(spec.headers.items())}
        content_type = headers.get("content-type", "")
        parts = [self._body] if self._body else [*self._form.values(), *self._files.values()]
        if self._name == "form" and ContentType.read(content_type).is_json:
            return refuse("form", message="the `content-type` says JSON; send JSON with `body`")
        if "{{" not in content_type and _is_fixed(*parts):
            with _checking(fields, "files" if self._files else self._name):
                self.build(bare_scope(), content_type)
            return None
        for name in self._files:
            with _checking(fields, f"files.{name}"):
                _check_files(spec.files.fields[name])
        if self._files and "{{" not in content_type:
            with _checking(fields, "files"):
                bodies.from_form({}, {}, content_type)
        return None


def _check_files(given: Value) -> None:
    """Checks the keys of each file that is written out, whatever its templates will give."""
    for file in paced(given.list_value.values if given.HasField("list_value") else [given]):
        if file.HasField("struct_value"):
            bodies.check_file(dict.fromkeys(paced_sort(file.struct_value.fields)))
        elif not file.HasField("null_value") and not file.string_value.startswith("{{"):
            bodies.check_file(file.string_value)


def _read_url(spec: HttpNode, fields: Fields) -> Callable[[Scope], URL]:
    if spec.connection and not spec.url:
        return lambda _: URL()
    field, may_be_path = fields.url("url", spec.url), bool(spec.connection)
    if not _is_fixed(field):
        with _checking(fields, "url"):
            urls.check_start(spec.url, may_be_path)
    return fields.parsed(field, partial(urls.read_url, may_be_path=may_be_path))


def _read_headers(spec: HttpNode, fields: Fields) -> dict[str, Field]:
    headers = {}
    # Behind a shared proxy, another `host` would lead a connection's credentials elsewhere.
    reserved = (*FRAMING_HEADERS, "host") if spec.connection else FRAMING_HEADERS
    for name in paced_sort(spec.headers):
        place, lower = f"headers.{name}", name.lower()
        if not _HEADER_NAME.fullmatch(lower) or lower in reserved:
            message = f"{quote(name)} is not a header that a flow can set"
            fields.error(place, Reason.REASON_FIELD_INVALID, message)
        elif lower in headers:
            message = f"{quote(name)} is set twice; the case of a header's name does not count"
            fields.error_on_save(place, Reason.REASON_FIELD_INVALID, message)
        field = headers[lower] = fields.text(place, spec.headers[name])
        if _is_fixed(field):
            with _checking(fields, place):
                bodies.read_header(_value(field, bare_scope()))
    return headers


@contextmanager
def _checking(fields: Fields, name: str) -> Iterator[None]:
    """A graph that is already stored loads all the same, and its node fails when it is visited."""
    try:
        yield
    except Fault as fault:
        fields.error_on_save(name, fault.reason, fault.message.removeprefix(f"http.{name}: "))


def _is_fixed(*fields: Field) -> bool:
    return all(field.constant is not UNSET for field in fields)


def _values(fields: dict[str, Field], scope: Scope) -> dict[str, Json]:
    return {name: _value(field, scope) for name, field in paced(fields.items())}


def _value(field: Field, scope: Scope) -> Json:
    """An `x if y` with no `else` is left out, as null is."""
    value = field.optional(scope)
    return None if type(value) is Missing else value


def _within(place: str, function: Callable[..., T], *arguments: Json) -> T:
    try:
        return function(*arguments)
    except Fault as fault:
        raise fault.within(place) from None
