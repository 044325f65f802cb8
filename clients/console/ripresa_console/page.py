"""What every page is handed: the request, a client for whoever made it, and a way to render."""

import json
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cached_property, lru_cache
from typing import Any
from urllib.parse import quote, unquote

import jinja2
from aiohttp import web
from babel.numbers import format_decimal

import ripresa
from ripresa.names import word
from ripresa.text import choose_language, clip, write_duration
from ripresa_console import numbers, times
from ripresa_console.sessions import Session, Sessions
from ripresa_console.words import LANGUAGE_NAMES, words

LANGUAGE_COOKIE = "ripresa_language"
_NOTICE_COOKIE = "ripresa_notice"
# A page with every output in full could run to hundreds of megabytes.
_MOST_CHARACTERS = 5_000
# A long run's page writes the same few numbers hundreds of times, and Babel is slow.
_format_number = lru_cache(maxsize=1_024)(format_decimal)


class Problem(Exception):
    """Shown as a page, with the sentence of this key in the catalogue's `problem` table."""

    def __init__(self, status: int, key: str) -> None:
        self.status, self.key = status, key


@dataclass
class Page:
    request: web.Request
    # Has no token of its own. It only lends its channel.
    engine: ripresa.AsyncClient
    sessions: Sessions
    session: Session | None
    form: dict[str, str] = field(default_factory=dict)
    # The member's name, and the RPCs that they may call.
    member: str = ""
    allowed: frozenset[str] = frozenset()
    organisation_id: int = 0

    @cached_property
    def language(self) -> str:
        request = self.request
        return choose_language(
            request.cookies.get(LANGUAGE_COOKIE) or request.headers.get("accept-language", "")
        )

    @property
    def words(self) -> dict[str, dict[str, str]]:
        return words(self.language)

    @property
    def owner(self) -> str:
        """Whose the editor's drafts are, as several people may use one browser."""
        return f"{self.organisation_id} {self.member}"

    @property
    def decimal_mark(self) -> str | None:
        return numbers.decimal_mark(self.language, self.request.headers.get("accept-language", ""))

    @property
    def is_link(self) -> bool:
        """Whether it was reached by the link in a mail."""
        return "secret" in self.request.match_info

    @property
    def filled_in(self) -> dict[str, str]:
        """The posted fields that are worth keeping until the form can be sent again."""
        passing = ("form_key", "token", "back", "unsent")
        return {name: value for name, value in self.form.items() if name not in passing}

    @property
    def comment(self) -> str:
        """The posted one, with the line breaks that were typed: a browser sends each as CRLF."""
        return self.form.get("comment", "").replace("\r\n", "\n")

    @cached_property
    def client(self) -> ripresa.AsyncClient:
        """With the session's token, or else the one in a mail's link."""
        return self.client_for(
            self.session.token if self.session else self.request.match_info["secret"]
        )

    def client_for(self, token: str) -> ripresa.AsyncClient:
        return self.engine.as_caller(token, language=self.language)

    def number(self, name: str) -> int | None:
        """A parameter that is a count or a position, if it was given."""
        if not (text := self.request.query.get(name)):
            return None
        if not (text.isascii() and text.isdigit() and len(text) < 10):
            raise Problem(404, "not_found")
        return int(text)

    def grouped(self, number: int) -> str:
        return _format_number(number, locale=self.language)

    def link(self, **query: str) -> str:
        """This page, with these parameters changed."""
        return str(self.request.rel_url.update_query(query))

    def go_to(self, path: str, notice: str, detail: str = "") -> web.Response:
        """Has the page at `path` say a sentence of the catalogue's `notice` table, once.

        In the address, it would be said again to whoever was sent the link.
        """
        response, value = redirect(path), f"{notice}:{quote(detail)}"
        self.sessions.remember(response, _NOTICE_COOKIE, value, 60, path)
        return response

    @property
    def notice(self) -> tuple[str, str] | None:
        """The key and the sentence that `go_to` left for this page."""
        key, _, detail = self.request.cookies.get(_NOTICE_COOKIE, "").partition(":")
        sentence = self.words["notice"].get(key)
        return (key, sentence.format(detail=unquote(detail))) if sentence else None

    def render(self, template: str, status: int = 200, **values: Any) -> web.Response:
        text = self.write(template, **values)
        response = web.Response(text=text, status=status, content_type="text/html")
        if self.notice:
            self.sessions.remember(response, _NOTICE_COOKIE, "", 0, self.request.path)
        return response

    def write(self, template: str, **values: Any) -> str:
        return _TEMPLATES.get_template(f"{template}.html").render(
            page=self, t=self.words, now=datetime.now(UTC), **values
        )


def redirect(location: str, status: int = 303) -> web.Response:
    return web.Response(status=status, headers={"location": location})


def _pretty(text: str) -> str:
    if len(text) > _MOST_CHARACTERS:
        return clip(text, _MOST_CHARACTERS)
    indented = json.dumps(json.loads(text), indent=2, ensure_ascii=False)
    return indented if len(indented) < 3 * _MOST_CHARACTERS else text


_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader(__package__),
    autoescape=True,
    auto_reload=False,
    trim_blocks=True,
    lstrip_blocks=True,
    undefined=jinja2.StrictUndefined,
)
_TEMPLATES.filters |= {
    "time": times.as_element,
    "with_times": times.with_elements,
    "pretty": _pretty,
    "duration": write_duration,
    "clip": clip,
    "word": word,
}
_TEMPLATES.globals |= {"LANGUAGES": LANGUAGE_NAMES, "MOST_CHARACTERS": _MOST_CHARACTERS, "UTC": UTC}
