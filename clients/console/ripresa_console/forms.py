"""An approval's JSON Schema as the inputs of a form, and what was typed in them as JSON again."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import msgspec

from ripresa.payloads import to_json


class Input(NamedTuple):
    # `None` if this one input is the whole form.
    key: str | None
    label: str
    help: str
    # text, number, boolean, choice, or json for anything else.
    kind: str
    # For a choice: each option's JSON and its label.
    options: list[tuple[str, str]]
    is_required: bool


class Unreadable(Exception):
    def __init__(self, label: str) -> None:
        self.label = label


def inputs(schema: Any) -> list[Input]:
    if not schema:
        return []
    if not (properties := schema.get("properties")):
        return [Input(None, "JSON", to_json(schema), "json", [], True)]
    required = schema.get("required", ())
    # A graph keeps no order among properties, so `required` gives it, and then the alphabet.
    parts: dict[str, Any] = {key: {} for key in required}
    parts |= sorted(properties.items())
    return [
        _input(key, part if isinstance(part, dict) else {}, key in required)
        for key, part in parts.items()
    ]


def _input(key: str, schema: dict[str, Any], is_required: bool) -> Input:
    options = [
        (to_json(each), each if isinstance(each, str) else to_json(each))
        for each in schema.get("enum", ())
    ]
    kinds = {"string": "text", "integer": "number", "number": "number", "boolean": "boolean"}
    kind = "choice" if options else kinds.get(str(schema.get("type")), "json")
    return Input(
        key, schema.get("title") or key, schema.get("description", ""), kind, options, is_required
    )


def read(inputs: list[Input], form: Mapping[str, str]) -> str:
    """Whether it fits the schema is the engine's to say."""
    values: dict[str, Any] = {}
    for number, input in enumerate(inputs):
        if not (typed := form.get(f"field{number}", "")):
            continue
        try:
            value = typed if input.kind == "text" else msgspec.json.decode(typed)
        except (msgspec.DecodeError, RecursionError):
            raise Unreadable(input.label) from None
        if input.key is None:
            return typed
        values[input.key] = value
    return to_json(values)
