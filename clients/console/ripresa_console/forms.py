"""An approval's JSON Schema as the inputs of a form."""

import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any, NamedTuple

from ripresa.payloads import to_json
from ripresa_console.numbers import write_number
from ripresa_console.times import read_time

Schema = dict[str, Any]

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
_KINDS = {"string": "text", "integer": "number", "number": "number", "boolean": "boolean"}


class Input(NamedTuple):
    # Of its field in the page.
    name: str
    # `None` if this one input is the whole form.
    key: str | None
    # text, date, date-time, number, boolean, choice, choices, or json for anything else.
    # The console's own forms also have name, lines, check, secret and secret_lines.
    kind: str
    # What its value must be, unless that is null.
    schema: Schema
    # For one choice or several: each option's JSON and its label.
    options: list[tuple[str, str]]
    is_required: bool
    is_nullable: bool

    @property
    def label(self) -> str:
        return str(self.schema.get("title") or self.key or "JSON")

    @property
    def keypad(self) -> str:
        if self.kind == "number":
            # A phone's keypad for numbers may have no minus.
            least: Any = self.schema.get("minimum", self.schema.get("exclusiveMinimum", -1))
            return "decimal" if least >= 0 else "text"
        return {"email": "email", "uri": "url"}.get(self.schema.get("format", ""), "text")


def inputs(schema: Any) -> list[Input]:
    if not schema:
        return []
    if not (properties := schema.get("properties")) or schema.keys() & _COMBINERS:
        return [Input("field0", None, "json", {"description": to_json(schema)}, [], True, False)]
    required = schema.get("required", ())
    # A graph keeps no order among properties, so `required` gives it, and then the alphabet.
    parts: dict[str, Any] = {key: {} for key in required}
    parts |= sorted(properties.items())
    return [
        _input(f"field{number}", key, part, schema, is_required=key in required)
        for number, (key, part) in enumerate(parts.items())
    ]


def defaults(inputs: list[Input], language: str) -> dict[str, str]:
    """The fields of a form in which nothing has been typed yet."""
    fields = {}
    for input in inputs:
        match input.kind, input.schema.get("default"):
            case _, None:
                pass
            case "choices", list(chosen):
                for number, (option, _) in enumerate(input.options):
                    if option in map(to_json, chosen):
                        fields[f"{input.name}-{number}"] = option
            case "number", int(value) | float(value):
                fields[input.name] = write_number(value, language)
            case "date-time", str(value):
                with suppress(ValueError, OverflowError):
                    fields[input.name] = _in_utc(datetime.fromisoformat(value))
            case "text" | "date", str(value):
                fields[input.name] = value
            case _, value:
                fields[input.name] = to_json(value)
    return fields


def is_untouched(inputs: list[Input], fields: Mapping[str, str], language: str) -> bool:
    """Whether the inputs hold nothing, or just their defaults."""
    typed = {name: text for name, text in fields.items() if name.startswith("field") and text}
    for input in inputs:
        # The page's script shows a default time in the browser's zone.
        if input.kind == "date-time" and input.name in typed:
            with suppress(ValueError, OverflowError):
                typed[input.name] = _in_utc(read_time(typed[input.name], fields))
    given = {name: text for name, text in defaults(inputs, language).items() if text}
    return typed in ({}, given)


def names_in(typed: str) -> list[str]:
    """No name holds a space, a comma or a semicolon, so any pasted list can be read."""
    return list(dict.fromkeys(re.findall(r"[^\s,;]+", typed)))


def _in_utc(time: datetime) -> str:
    return f"{time.astimezone(UTC):%Y-%m-%dT%H:%M:%S}".removesuffix(":00")


def _input(name: str, key: str, part: Any, root: Schema, *, is_required: bool) -> Input:
    schema, is_nullable = _without_null(part, root)
    kind = _KINDS.get(str(schema.get("type")), "json")
    if options := _options(schema, root):
        kind = "choice"
    elif schema.get("type") == "array":
        options = _options(_follow(schema.get("items"), root), root)
        kind = "choices" if options else "json"
    elif kind == "text" and schema.get("format") in ("date", "date-time"):
        kind = schema["format"]
    return Input(name, key, kind, schema, options, is_required, is_nullable)


def _without_null(part: Any, root: Schema) -> tuple[Schema, bool]:
    """The schema of the other values, and whether null is allowed, however that is written."""
    schema = _follow(part, root)
    alternatives = _alternatives(schema, root)
    others = [each for each in alternatives if each.get("type") != "null"]
    if len(others) == 1:
        schema = others[0] | {key: schema[key] for key in schema.keys() - {"anyOf", "oneOf"}}
    types = schema["type"] if isinstance(schema.get("type"), list) else []
    if len(named := set(types) - {"null"}) == 1:
        schema = schema | {"type": named.pop()}
    return schema, len(others) < len(alternatives) or "null" in types


def _options(schema: Schema, root: Schema) -> list[tuple[str, str]]:
    choices = [{"const": each} for each in schema.get("enum", ())]
    choices = choices or [each for each in _alternatives(schema, root) if each != {"type": "null"}]
    if not all("const" in each for each in choices):
        return []
    return [(to_json(each["const"]), _label(each)) for each in choices]


def _label(choice: Schema) -> str:
    label = choice.get("title") or choice["const"]
    return label if isinstance(label, str) else to_json(label)


def _alternatives(schema: Schema, root: Schema) -> list[Schema]:
    return [_follow(each, root) for each in schema.get("anyOf") or schema.get("oneOf") or ()]


def _follow(part: Any, root: Schema) -> Schema:
    """With what its `$ref` names under `$defs`, which is where generators put enums."""
    if not isinstance(part, dict):
        return {}
    target = root.get("$defs", {}).get(part.get("$ref", "").removeprefix("#/$defs/"))
    return target | part if isinstance(target, dict) else part
