"""Finds what a schema seems to check and does not. JSON Schema ignores what it does not know."""

from collections.abc import Iterator

import jsonschema_rs

from engine_service.core.faults import quote
from engine_service.core.findings import Findings
from engine_service.core.pacing import pace
from engine_service.core.schemas.parts import (
    BOUNDS,
    HOLDERS,
    HOLDERS_BY_NAME,
    Part,
    all_parts,
    located,
)
from engine_service.core.values import Json

_KEYWORDS = frozenset(
    (
        *HOLDERS,
        *HOLDERS_BY_NAME,
        *BOUNDS,
        *("type", "enum", "const", "format", "pattern", "multipleOf", "minLength", "maxLength"),
        *("minItems", "maxItems", "uniqueItems", "minContains", "maxContains"),
        *("required", "dependentRequired", "minProperties", "maxProperties"),
        *("title", "description", "default", "examples", "deprecated", "readOnly", "writeOnly"),
        *("contentEncoding", "contentMediaType", "$comment", "$vocabulary", "$schema", "$id", "id"),
        *("$ref", "$anchor", "$dynamicRef", "$dynamicAnchor", "$recursiveRef", "$recursiveAnchor"),
    )
)
_NEWEST = "https://json-schema.org/draft/2020-12/schema"
_DRAFTS: dict[type, int] = {
    jsonschema_rs.Draft4Validator: jsonschema_rs.Draft4,
    jsonschema_rs.Draft6Validator: jsonschema_rs.Draft6,
    jsonschema_rs.Draft7Validator: jsonschema_rs.Draft7,
    jsonschema_rs.Draft201909Validator: jsonschema_rs.Draft201909,
}
# These say how to show or store a value, and nobody expects them to refuse one.
_HINTS = ("password", "binary", "byte", "float", "double", "textarea")
_ANNOTATIONS = ("example", "discriminator", "xml", "externalDocs")


def ignored_in(schema: dict[str, Json], findings: Findings) -> Iterator[str]:
    """For a schema that can be built."""
    reader = jsonschema_rs.validator_cls_for({"$schema": schema.get("$schema", _NEWEST)})
    formats = jsonschema_rs.known_formats(_DRAFTS.get(reader, jsonschema_rs.Draft202012))
    for place, part, _ in all_parts(Part("", schema)):
        if (name := part.get("format")) is not None and name not in (*formats, *_HINTS):
            hint = findings.suggestion(str(name), formats)
            yield located(place, f"the format {quote(str(name))} is not checked{hint}")
        for key, value in part.items():
            pace()
            if key in _KEYWORDS or key in _ANNOTATIONS or key.startswith("x-"):
                continue
            if key == "nullable":
                hint = '; to admit null, write `type: [string, "null"]`'
            elif type(value) is dict and "type" in value:
                hint = "; a field goes under `properties`"
            else:
                hint = findings.suggestion(key, _KEYWORDS)
            yield located(place, f"{quote(key)} is not a keyword, so it checks nothing{hint}")
