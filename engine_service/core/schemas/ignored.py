"""Finds what a schema seems to check and does not. JSON Schema ignores what it does not know."""

from collections.abc import Iterator

import jsonschema_rs

from engine_service.core.faults import quote
from engine_service.core.findings import Findings
from engine_service.core.pacing import pace
from engine_service.core.schemas.library import draft_of
from engine_service.core.schemas.parts import (
    BOUNDS,
    HOLDERS,
    HOLDERS_BY_NAME,
    Part,
    all_parts,
    located,
)
from engine_service.core.values import Json

# The keywords that can refuse a value.
_CHECKS = frozenset(
    (
        *HOLDERS,
        *HOLDERS_BY_NAME,
        *BOUNDS,
        *("type", "enum", "const", "format", "pattern", "multipleOf", "minLength", "maxLength"),
        *("minItems", "maxItems", "uniqueItems", "minContains", "maxContains"),
        *("required", "dependentRequired", "minProperties", "maxProperties"),
    )
) - {"$defs", "definitions", "contentSchema"}
_KEYWORDS = _CHECKS | {
    *("title", "description", "default", "examples", "deprecated", "readOnly", "writeOnly"),
    *("contentEncoding", "contentMediaType", "contentSchema", "$defs", "definitions"),
    *("$comment", "$vocabulary", "$schema", "$id", "id"),
    *("$ref", "$anchor", "$dynamicRef", "$dynamicAnchor", "$recursiveRef", "$recursiveAnchor"),
}
# The draft that brought each keyword, and its name.
_FIRST_DRAFTS = {
    keyword: (draft, name)
    for draft, name, keywords in (
        (jsonschema_rs.Draft6, "6", "const contains propertyNames"),
        (jsonschema_rs.Draft7, "7", "if"),
        (jsonschema_rs.Draft201909, "2019-09", "dependentRequired dependentSchemas"),
        (jsonschema_rs.Draft201909, "2019-09", "minContains maxContains $recursiveRef"),
        (jsonschema_rs.Draft201909, "2019-09", "unevaluatedItems unevaluatedProperties"),
        (jsonschema_rs.Draft202012, "2020-12", "prefixItems $dynamicRef"),
    )
    for keyword in keywords.split()
}
# Each of these only adds to another keyword.
_NEEDS = {"then": "if", "else": "if", "minContains": "contains", "maxContains": "contains"}
# Each of these passes over a value of any other type.
_ONLY_FOR = {
    keyword: types
    for types, keywords in (
        (("string",), ("minLength", "maxLength", "pattern")),
        (("number", "integer"), (*BOUNDS, "multipleOf")),
        (("array",), ("items", "minItems", "maxItems", "uniqueItems")),
        (("object",), ("properties", "required")),
    )
    for keyword in keywords
}
# These say how to show or store a value, and nobody expects them to refuse one.
_HINTS = ("password", "binary", "byte", "float", "double", "textarea")
_ANNOTATIONS = ("example", "discriminator", "xml", "externalDocs")


def ignored_in(schema: dict[str, Json], findings: Findings) -> Iterator[str]:
    """For a schema that can be built."""
    draft = draft_of(schema)
    formats = jsonschema_rs.known_formats(draft)
    for place, part, _ in all_parts(Part("", schema)):
        if (name := part.get("format")) is not None and name not in (*formats, *_HINTS):
            hint = findings.suggestion(str(name), formats)
            yield located(place, f"the format {quote(str(name))} is not checked{hint}")
        for key, value in part.items():
            pace()
            if cause := _why_ignored(key, part, draft):
                yield located(place, f"`{key}` checks nothing {cause}")
            if key in _KEYWORDS or key in _ANNOTATIONS or key.startswith("x-"):
                continue
            if key == "nullable":
                hint = '; to admit null, write `type: [string, "null"]`'
            elif type(value) is dict and "type" in value:
                hint = "; a field goes under `properties`"
            else:
                hint = findings.suggestion(key, _KEYWORDS)
            yield located(place, f"{quote(key)} is not a keyword, so it checks nothing{hint}")


def _why_ignored(keyword: str, part: dict[str, Json], draft: int) -> str | None:
    """For a keyword that JSON Schema knows, but does not apply where it stands."""
    first_draft, name = _FIRST_DRAFTS.get(keyword, (draft, ""))
    if draft < first_draft:
        return f"before draft {name}; name a later one in `$schema`"
    if keyword in _CHECKS and "$ref" in part and draft < jsonschema_rs.Draft201909:
        return "beside `$ref` before draft 2019-09; put the two in an `allOf`"
    if keyword in _NEEDS and _NEEDS[keyword] not in part:
        return f"without `{_NEEDS[keyword]}`"
    if keyword in _ONLY_FOR and (given := part.get("type")):
        types = _ONLY_FOR[keyword]
        if not any(each in types for each in (given if type(given) is list else [given])):
            return f"but a value of type `{types[0]}`, which `type` does not admit"
    if keyword == "additionalItems" and type(part.get("items")) is not list:
        return "unless `items` is a list; after `prefixItems`, write `items`"
    return None
