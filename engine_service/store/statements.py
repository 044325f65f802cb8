"""Loads the named statements in `sql/`."""

import re
from collections.abc import Collection
from importlib.resources import files

# A section of a statement is written `[[name: ...]]`, and may hold others.
_INNERMOST_SECTION = re.compile(r"\[\[(\w+):((?:(?!\[\[).)*?)\]\]", re.DOTALL)


class Statement:
    def __init__(self, source: str, sections: Collection[str] | None = None) -> None:
        """It has only those of its sections that are named, or by default all."""

        def keep_or_drop(found: re.Match[str]) -> str:
            return found[2] if sections is None or found[1] in sections else ""

        self.source = text = source
        while _INNERMOST_SECTION.search(text):
            text = _INNERMOST_SECTION.sub(keep_or_drop, text)
        self.text = text
        self.parameters = list(dict.fromkeys(re.findall(r"%\((\w+)\)s", text)))
        # Numbered once, here. psycopg would parse a long statement again on every use.
        numbers = {name: f"${number}" for number, name in enumerate(self.parameters, 1)}
        self.numbered = (text % numbers).encode()


def statements(file: str) -> dict[str, Statement]:
    """By the `-- name:` line above each. `@name` takes in a piece of this file or `fragments`."""
    pieces = _read(file)
    known = _read("fragments") | pieces

    def expand(text: str) -> str:
        return re.sub(r"@(\w+)", lambda found: expand(known[found[1]]), text)

    return {name: Statement(expand(text)) for name, text in pieces.items()}


def _read(file: str) -> dict[str, str]:
    text = (files(__package__) / "sql" / f"{file}.sql").read_text(encoding="utf-8")
    _, *parts = re.split(
        r"^-- name: (\w+)$", re.sub(r"-- (?!name:).*", "", text), flags=re.MULTILINE
    )
    return dict(zip(parts[::2], parts[1::2], strict=True))
