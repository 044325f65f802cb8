"""The schemas inside a schema, each with its place."""

from collections.abc import Iterator
from typing import NamedTuple

from engine_service.core.faults import Fault
from engine_service.core.pacing import pace
from engine_service.core.values import Json
from ripresa.text import clip, safe
from ripresa.v1.reason_pb2 import Reason

# The keywords that hold a schema or a list of them, and those that hold schemas by name.
HOLDERS = (
    *("not", "if", "then", "else", "allOf", "anyOf", "oneOf", "contains", "contentSchema"),
    *("items", "prefixItems", "additionalItems", "unevaluatedItems"),
    *("additionalProperties", "unevaluatedProperties", "propertyNames"),
)
HOLDERS_BY_NAME = (
    *("properties", "patternProperties", "dependentSchemas", "dependencies"),
    *("$defs", "definitions"),
)
BOUNDS = ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum")


class Part(NamedTuple):
    # Such as `properties.tags.items`, with long keys cut short. Empty for the root.
    place: str
    schema: Json
    # How long the place would be if nothing were cut.
    path_length: int = 0

    def at(self, key: str | int) -> "Part":
        return Part(below(self.place, key), self.schema[key], self.path_length + len(str(key)) + 1)


def below(place: str, key: str | int) -> str:
    if isinstance(key, int):
        return f"{place}[{key}]"
    return f"{place}.{clip(key)}" if place else clip(key)


def parts_in(part: Part) -> Iterator[tuple[str, Part]]:
    """The schemas that it holds directly, each with its keyword."""
    for keyword in (*HOLDERS, *HOLDERS_BY_NAME):
        if keyword in part.schema:
            held = part.at(keyword)
            if type(held.schema) is list:
                yield from ((keyword, held.at(index)) for index in range(len(held.schema)))
            elif keyword in HOLDERS:
                yield keyword, held
            elif type(held.schema) is dict:
                yield from ((keyword, held.at(name)) for name in held.schema)


def all_parts(part: Part) -> Iterator[Part]:
    """It and every schema below it, leaving out `true` and `false`."""
    pace()
    if type(part.schema) is dict:
        yield part
        for _, inner in parts_in(part):
            yield from all_parts(inner)


def located(place: str, text: str) -> str:
    return f"at `{safe(clip(place, 200))}`, {text}" if place else text


def unusable(place: str, cause: str) -> Fault:
    return Fault(Reason.REASON_FIELD_INVALID, f"not a usable JSON Schema: {located(place, cause)}")
