"""An approval's JSON Schema as the inputs of a form, and what was typed in them as JSON again."""

from collections.abc import Mapping
from decimal import Decimal, InvalidOperation
from typing import Any, NamedTuple

import msgspec

from ripresa.payloads import to_json

# With one of these, a form may need values that its `properties` do not name.
_COMBINERS = {
    "$ref",
    "allOf",
    "anyOf",
    "oneOf",
    "if",
    "dependentRequired",
    "dependentSchemas",
    "minProperties",
}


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
    if not (properties := schema.get("properties")) or schema.keys() & _COMBINERS:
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
        if typed := form.get(f"field{number}", ""):
            if input.key is None:
                return _json(input, typed)
            values[input.key] = msgspec.Raw(_json(input, typed))
    return msgspec.json.encode(values).decode()


def _json(input: Input, typed: str) -> str:
    if input.kind == "text":
        return to_json(typed)
    try:
        # A browser lets through `.5` and `007`, which JSON does not.
        text = str(Decimal(typed)) if input.kind == "number" else typed
        msgspec.json.decode(text)
    except (InvalidOperation, msgspec.DecodeError, RecursionError):
        raise Unreadable(input.label) from None
    return text
