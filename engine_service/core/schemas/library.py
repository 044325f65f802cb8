"""The calls into `jsonschema_rs`. None of them can be suspended.

`build_problem` and `value_problem` take bytes and give plain results, so a subprocess can run them.
"""

import contextvars
from functools import reduce

import jsonschema_rs
from jsonschema_rs import FancyRegexOptions, RegexOptions

from engine_service.core.faults import quote
from engine_service.core.limits import KIB
from engine_service.core.schemas.parts import Part, all_parts, below, unusable
from engine_service.core.values import Json, as_text, decode, hashable
from ripresa.text import clip

Validator = jsonschema_rs.Validator

# A small automaton and linear time: no look-around and no back-references.
_PLAIN_PATTERNS = RegexOptions(size_limit=64 * KIB, dfa_size_limit=32 * KIB)
# A pattern that runs out of steps refuses the value, even under a `not`.
_ALL_PATTERNS = FancyRegexOptions(backtrack_limit=10_000_000)
_BARE_ADDRESS = jsonschema_rs.EmailOptions(allow_display_text=False)
_NO_FIT = " does not fit its schema"
_TYPES = "string, number, integer, boolean, object, array, null"
_NEWEST = "https://json-schema.org/draft/2020-12/schema"
_DRAFTS: dict[type, int] = {
    jsonschema_rs.Draft4Validator: jsonschema_rs.Draft4,
    jsonschema_rs.Draft6Validator: jsonschema_rs.Draft6,
    jsonschema_rs.Draft7Validator: jsonschema_rs.Draft7,
    jsonschema_rs.Draft201909Validator: jsonschema_rs.Draft201909,
}


def draft_of(schema: dict[str, Json]) -> int:
    """A later draft has a greater number."""
    uri = schema.get("$schema", _NEWEST)
    try:
        reader = jsonschema_rs.validator_cls_for({"$schema": uri})
    except jsonschema_rs.ReferencingError:
        # A schema that names itself, as with `#`, can be built.
        raise unusable("$schema", _no_such_draft(uri)) from None
    return _DRAFTS.get(reader, jsonschema_rs.Draft202012)


def plain_validator(text: bytes) -> Validator | None:
    """Gives `None` if the schema is wrong, or has a pattern that is not plain."""
    try:
        return _build(decode(text), _PLAIN_PATTERNS)
    except (ValueError, jsonschema_rs.ReferencingError):
        return None


def build_problem(text: bytes) -> tuple[str, str] | None:
    """The place and the cause, if the schema cannot be built."""
    schema = decode(text)
    try:
        _build(schema, _ALL_PATTERNS)
    except (ValueError, jsonschema_rs.ReferencingError) as error:
        return _locate(error, schema)
    return None


def value_problem(text: bytes, value_text: bytes, explains: bool) -> str | None:
    """What to say after the value's name, if it does not fit."""
    try:
        validator, value = _build(decode(text), _ALL_PATTERNS), decode(value_text)
    except (ValueError, jsonschema_rs.ReferencingError) as error:
        return f" cannot be checked against its schema: {_first_line(error)}"
    if validator.is_valid(value):
        return None
    return explain(validator, value) if explains else _NO_FIT


def explain(validator: Validator, value: Json) -> str:
    try:
        validator.validate(value)
    except jsonschema_rs.ValidationError as error:
        place = "".join(f".{clip(str(key))}" for key in error.instance_path)
        return clip(f"{place}: {error.message}", 400)
    return _NO_FIT


def _build(schema: Json, patterns: RegexOptions | FancyRegexOptions) -> Validator:
    return jsonschema_rs.validator_for(
        schema,
        offline=True,  # A `$ref` fetches nothing.
        pattern_options=patterns,
        validate_formats=True,
        email_options=_BARE_ADDRESS,
        mask="the value",
        keywords={"uniqueItems": _UniqueItems},
    )


def _locate(error: Exception, schema: Json) -> tuple[str, str]:
    cause = _first_line(error)
    if isinstance(error, jsonschema_rs.ValidationError) and (path := error.instance_path):
        given = quote(as_text(error.instance))
        if cause.endswith('"regex"'):
            cause = f"{given} is not a regular expression, or is too large a one"
        elif path[-1] == "type" and _holds_null(error.instance):
            cause = 'to name the type null, put it in quotes: `"null"`'
        elif path[-1] == "type" and "anyOf" in cause:
            cause = f"{given} is not a type; there are: {_TYPES}"
        elif path[-1] == "required" and type(error.instance) is bool:
            cause = "list the names beside `properties`, as in `required: [amount]`"
        elif path[-1] == "items" and type(error.instance) is list:
            cause = "give one schema for all items, or a list of them as `prefixItems`"
        return reduce(below, path, ""), cause
    # For these the library gives no place, but quotes what it could not find.
    for part in all_parts(Part("", schema)):
        for key in ("$ref", "$dynamicRef", "$schema", "$id"):
            if type(uri := part.schema.get(key)) is str and any(
                f"'{half}'" in str(error) for half in (uri, *uri.split("#")) if half
            ):
                if key.endswith(("ref", "Ref")):
                    cause = f"{quote(uri)} is not a part of this schema, such as `#/$defs/name`"
                elif key == "$schema":
                    cause = _no_such_draft(uri)
                return below(part.place, key), cause
    return "", cause


def _holds_null(value: Json) -> bool:
    return value is None or (type(value) is list and None in value)


def _no_such_draft(uri: str) -> str:
    return f"{quote(uri)} is not draft 4, 6, 7, 2019-09 or 2020-12"


def _first_line(error: Exception) -> str:
    return clip(str(error).partition("\n")[0], 200)


class _UniqueItems:
    """By hashing. The library compares very large numbers pair by pair."""

    def __init__(self, parent_schema: Json, value: Json, schema_path: list[str | int]) -> None:
        self._is_wanted = value is True

    def validate(self, instance: Json) -> None:
        if self._is_wanted and type(instance) is list:
            # An empty context has no pacer, which must not suspend the library halfway.
            distinct: set[bytes] = contextvars.Context().run(set, map(hashable, instance))
            if len(distinct) < len(instance):
                raise ValueError("the value has items that are the same")
