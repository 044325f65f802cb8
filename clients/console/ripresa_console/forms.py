"""An approval's JSON Schema as the inputs of a form, and what was typed in them as JSON again."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import msgspec

from ripresa.payloads import to_json
from ripresa_console.numbers import Unreadable, exact_float, read_number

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
    # A phone's keypad for numbers may have no minus.
    is_unsigned: bool = False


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
    # Typed as JSON, an Italian's 1.250 would be one and a quarter.
    if kind == "json" and _types(schema) - {"null"} in ({"number"}, {"integer"}):
        kind = "number"
    is_unsigned = schema.get("minimum", schema.get("exclusiveMinimum", -1)) >= 0
    label, help = schema.get("title") or key, schema.get("description", "")
    return Input(key, label, help, kind, options, is_required, is_unsigned)


def _types(schema: Any) -> set[str]:
    """Those that it allows, in either way of writing several."""
    if not isinstance(schema, dict):
        return {"any"}
    if "type" not in schema and (choices := schema.get("anyOf") or schema.get("oneOf")):
        return set[str]().union(*map(_types, choices))
    named = schema.get("type", "any")
    return set(named) if isinstance(named, list) else {named}


def read(inputs: list[Input], form: Mapping[str, str], decimal_mark: str | None) -> str:
    """Whether it fits the schema is the engine's to say."""
    values: dict[str, Any] = {}
    for number, input in enumerate(inputs):
        if typed := form.get(f"field{number}", ""):
            try:
                text = _json(input.kind, typed, decimal_mark)
            except Unreadable as error:
                error.values["field"] = input.label
                raise
            if input.key is None:
                return text
            values[input.key] = msgspec.Raw(text)
    return msgspec.json.encode(values).decode()


def _json(kind: str, typed: str, decimal_mark: str | None) -> str:
    if kind == "text":
        return to_json(typed)
    if kind == "number" and typed != "null":
        return read_number(typed, decimal_mark)
    try:
        msgspec.json.Decoder(float_hook=exact_float).decode(typed)
    except (msgspec.DecodeError, RecursionError):
        raise Unreadable from None
    return typed
