"""JSON Schemas that users write, kept to those whose checks take bounded time."""

import re
import urllib.parse

import jsonschema_rs

from engine_service.core.faults import Fault, quote
from engine_service.core.limits import KIB
from engine_service.core.values import Json, encode, hashable
from ripresa.text import clip
from ripresa.v1.reason_pb2 import Reason

# A schema's cost is about how many of its parts apply to one value, once its `$ref`s are followed.
# A check takes time in step with that cost times the value's size.
_MOST_COST = 20_000
_MOST_WORK = 200_000_000
_MOST_PATTERNS = 100
# Saying why a value does not fit takes far more memory than saying that it does not.
_MOST_TO_EXPLAIN = 8_000_000

_ON_THE_VALUE = ("not", "if", "then", "else", "contains", "propertyNames", "contentSchema")
_ON_ONE_PART = ("additionalProperties", "additionalItems", "items", "prefixItems")
_LISTS = ("enum", "const", "required", "dependentRequired", "dependencies")
_UNIQUE_COST = 50
_ON_THE_REST = ("unevaluatedProperties", "unevaluatedItems")
_PATTERN_TOKEN = re.compile(
    r"\\.|\[(?:\\.|[^]\\])*+\]?|\{(?:[0-9]*,)?(?P<count>[0-9]{1,9}),?\}|.", re.DOTALL
)


class Schema:
    def __init__(self, schema: dict[str, Json]) -> None:
        self.text = encode(schema)
        try:
            self._cost = _Cost(schema).of(schema)
            # Offline: a `$ref` fetches nothing. These options pick a linear-time regex engine.
            patterns = jsonschema_rs.RegexOptions(size_limit=256 * KIB, dfa_size_limit=256 * KIB)
            self._validator = jsonschema_rs.validator_for(
                schema,
                offline=True,
                pattern_options=patterns,
                mask="the value",
                keywords={"uniqueItems": _UniqueItems},
            )
        except RecursionError:
            raise _unusable("its `$ref`s lead too deep") from None
        except (ValueError, jsonschema_rs.ReferencingError) as error:
            raise _unusable(clip(str(error).partition("\n")[0], 200)) from None

    def check(self, what: str, value: Json, reason: Reason.ValueType) -> None:
        if (size := len(encode(value))) * self._cost > _MOST_WORK:
            most = _MOST_WORK // self._cost
            message = f"{what} takes {size:,} bytes; so costly a schema can check {most:,}"
            raise Fault(Reason.REASON_PAYLOAD_TOO_LARGE, message)
        if self._validator.is_valid(value):
            return
        message = f"{what} does not fit its schema"
        if size * self._cost <= _MOST_TO_EXPLAIN:
            try:
                self._validator.validate(value)
            except jsonschema_rs.ValidationError as error:
                message = ".".join(map(str, [what, *error.instance_path])) + f": {error.message}"
        raise Fault(reason, clip(message, 400))


class _UniqueItems:
    """By hashing. The library compares very large numbers pair by pair."""

    def __init__(self, parent_schema: Json, value: Json, schema_path: list[str | int]) -> None:
        self._is_wanted = value is True

    def validate(self, instance: Json) -> None:
        if (
            self._is_wanted
            and type(instance) is list
            and len(set(map(hashable, instance))) < len(instance)
        ):
            raise ValueError("the value has items that are the same")


class _Cost:
    def __init__(self, root: dict[str, Json]) -> None:
        self._root = root
        # By identity. `None` marks a part that is being measured.
        self._known: dict[int, int | None] = {}
        self._patterns = 0

    def of(self, schema: Json) -> int:
        if type(schema) is not dict:
            return 1
        if id(schema) not in self._known:
            self._known[id(schema)] = None
            self._known[id(schema)] = self._measure(schema)
        if (cost := self._known[id(schema)]) is None:
            raise _unusable("a `$ref` leads back to itself")
        if cost > _MOST_COST or self._patterns > _MOST_PATTERNS:
            raise _unusable(f"it is too costly to check, or has over {_MOST_PATTERNS} patterns")
        return cost

    def _measure(self, schema: dict[str, Json]) -> int:
        if "$dynamicRef" in schema or "$recursiveRef" in schema:
            raise _unusable("dynamic references are not allowed")
        if schema is not self._root and any(type(schema.get(key)) is str for key in ("$id", "id")):
            raise _unusable("only its root may have an `$id`")
        by_pattern = _values(schema.get("patternProperties"))
        self._patterns += ("pattern" in schema) + len(by_pattern)
        together = [schema[key] for key in (*_ON_THE_VALUE, *_ON_THE_REST) if key in schema]
        together += by_pattern
        for key in ("allOf", "anyOf", "oneOf", "dependentSchemas", "dependencies"):
            together += _values(schema.get(key))
        if type(reference := schema.get("$ref")) is str:
            together.append(self._follow(reference))
        # Each of these sees a different part of the value, so only the dearest counts.
        apart = _values(schema.get("properties"))
        for key in _ON_ONE_PART:
            apart += part if type(part := schema.get(key)) is list else [part]
        cost = 1 + sum(map(self.of, together)) + max(map(self.of, apart))
        cost += sum(
            map(_pattern_cost, [schema.get("pattern"), *_keys(schema.get("patternProperties"))])
        )
        cost += len(encode([schema.get(key) for key in _LISTS])) // 40
        cost += _UNIQUE_COST * ("uniqueItems" in schema)
        # To know what is left over, the rest of the schema is applied once more.
        return cost * (2 if any(key in schema for key in _ON_THE_REST) else 1)

    def _follow(self, reference: str) -> Json:
        start, *keys = urllib.parse.unquote(reference).split("/")
        target: Json = self._root
        try:
            for key in keys:
                key = key.replace("~1", "/").replace("~0", "~")
                target = target[int(key) if type(target) is list else key]
        except (LookupError, TypeError, ValueError):
            start = ""
        if start != "#":
            raise _unusable(f"{quote(reference)} is not a part of it, such as `#/$defs/name`")
        return target


def _pattern_cost(pattern: Json) -> int:
    """About how many states its automaton has. Each counted repeat copies what it follows."""
    sizes, last = [0], 0
    for token in _PATTERN_TOKEN.finditer(pattern if type(pattern) is str else ""):
        if token[0] == "(":
            sizes.append(0)
        elif token["count"]:
            sizes[-1] = min(sizes[-1] + last * int(token["count"]), _MOST_COST + 1)
        else:
            last = sizes.pop() if token[0] == ")" and len(sizes) > 1 else 1
            sizes[-1] += last
    return sum(sizes)


def _keys(container: Json) -> list[str]:
    return list(container) if type(container) is dict else []


def _values(container: Json) -> list[Json]:
    if type(container) is dict:
        return list(container.values())
    return list(container) if type(container) is list else []


def _unusable(cause: str) -> Fault:
    return Fault(Reason.REASON_FIELD_INVALID, f"not a usable JSON Schema: {cause}")
