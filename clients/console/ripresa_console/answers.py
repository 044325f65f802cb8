"""What was typed in a form as JSON again, and what is wrong with each of its inputs."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import jsonschema_rs
import msgspec

from ripresa.payloads import to_json
from ripresa_console.forms import Input
from ripresa_console.numbers import Unreadable, exact_float, read_number, write_number
from ripresa_console.times import read_time
from ripresa_console.words import words

# Each has a sentence in the catalogue's `form` table, and is quick to check whatever the schema.
_RULES = (
    *("type", "minimum", "exclusiveMinimum", "maximum", "exclusiveMaximum", "multipleOf"),
    *("minLength", "maxLength", "minItems", "maxItems", "format", "pattern"),
)
_LINEAR_PATTERNS = jsonschema_rs.RegexOptions(size_limit=1 << 16)
_BARE_ADDRESS = jsonschema_rs.EmailOptions(allow_display_text=False)


class Answers:
    def __init__(
        self, inputs: list[Input], fields: Mapping[str, str], language: str, mark: str | None
    ) -> None:
        """`mark` is the decimal mark that the reader is sure to use, if there is one."""
        self._inputs, self._language, self._words = inputs, language, words(language)["form"]
        # By the name of the input: its JSON, or else why that cannot be had.
        self._texts: dict[str, str] = {}
        self.unreadable: dict[str, str] = {}
        for input in inputs:
            try:
                if text := _json(input, fields, mark):
                    self._texts[input.name] = text
            except Unreadable as error:
                self.unreadable[input.name] = self._words[error.key].format(**error.values)

    def as_json(self) -> str:
        given = {each.key: self._texts.get(each.name) for each in self._inputs}
        if None in given:
            return given[None] or "{}"
        values = {key: msgspec.Raw(text) for key, text in given.items() if text}
        return msgspec.json.encode(values).decode()

    def mistakes(self) -> dict[str, str]:
        """Explains a refusal. The engine says whether a form fits, but names only one mistake."""
        found = {each.name: self._mistake(each) for each in self._inputs} | self.unreadable
        return {name: sentence for name, sentence in found.items() if sentence}

    def _mistake(self, input: Input) -> str:
        if input.name not in self._texts:
            return self._words["missing"] if input.is_required else ""
        value = msgspec.json.decode(self._texts[input.name])
        if value is None and input.is_nullable:
            return ""
        for keyword in _RULES:
            rule = input.schema.get(keyword)
            if rule is not None and _breaks(value, keyword, rule):
                is_number = isinstance(rule, int | float)
                shown = write_number(rule, self._language) if is_number else rule
                key = rule if rule in ("integer", "email") else keyword
                return self._words[key].format(rule=shown)
        return ""


def _breaks(value: Any, keyword: str, rule: Any) -> bool:
    # What cannot be checked here, such as a look-ahead, is left to the engine's own message.
    with suppress(ValueError):
        return not jsonschema_rs.Draft202012Validator(
            {keyword: rule},
            validate_formats=True,
            pattern_options=_LINEAR_PATTERNS,
            email_options=_BARE_ADDRESS,
        ).is_valid(value)
    return False


def _json(input: Input, fields: Mapping[str, str], mark: str | None) -> str:
    """Empty for an input that is to be left out."""
    typed = fields.get(input.name, "")
    # To leave such an input empty is an answer too.
    is_owed = input.is_required or input.schema.get("default") is not None
    if input.kind == "choices":
        ticked = [
            option
            for number, (option, _) in enumerate(input.options)
            if f"{input.name}-{number}" in fields
        ]
        return f"[{','.join(ticked)}]" if ticked or is_owed else ""
    if not typed:
        return "null" if input.is_nullable and is_owed else ""
    if input.kind in ("text", "date"):
        return to_json(typed)
    if input.kind == "number" and typed != "null":
        return read_number(typed, mark)
    try:
        if input.kind == "date-time":
            return to_json(read_time(typed, fields).isoformat())
        msgspec.json.Decoder(float_hook=exact_float).decode(typed)
    except (ValueError, RecursionError):
        raise Unreadable from None
    return typed
