"""Estimates what a JSON Schema takes to build and to apply, without doing either.

A schema's cost is about how many of its parts apply to one value, once its `$ref`s are followed.
A check takes time in step with that cost times the value's size.
"""

import re
import urllib.parse

from engine_service.core.limits import KIB
from engine_service.core.pacing import pace
from engine_service.core.schemas.parts import BOUNDS, Part, parts_in, unusable
from engine_service.core.values import Json, encode

_MOST_COST = 20_000
_MOST_PATTERNS = 100
_UNIQUE_COST = 50

# Each of these sees a different part of the value, so only the dearest of them counts.
_APART = ("properties", "additionalProperties", "additionalItems", "items", "prefixItems")
_ON_THE_REST = ("unevaluatedProperties", "unevaluatedItems")
_ON_THE_VALUE = frozenset(
    ("not", "if", "then", "else", "allOf", "anyOf", "oneOf", "dependentSchemas", "dependencies")
)
_LISTS = ("enum", "const", "required", "dependentRequired", "dependencies")
_PATTERN_TOKEN = re.compile(
    r"\\.|\[(?:\\.|[^]\\]++)*+\]?|\{(?:[0-9]*+,)?(?P<count>[0-9]{1,9}),?\}|.", re.DOTALL
)
# Unicode's classes, and flags such as `(?i)`: a few characters of these take milliseconds to build.
_SLOW_TO_BUILD = re.compile(r"\\[pP]|\(\?[a-zA-Z-]")
# How many times longer than `type` or `minimum` a keyword may take, for each unit of cost.
_SLOWNESS = {
    "multipleOf": 30,
    "pattern": 4,
    "patternProperties": 4,
    "uniqueItems": 4,
    "format": 4,
    "contentMediaType": 10,
}
# A whole number and a fraction are compared as exact ratios, which is the slowest of all.
_SLOWNESS_OF_MIXED_NUMBERS = 60
_NUMBER = re.compile(rb"[\[,:]-?[0-9]")
_SLOW_FORMATS = ("regex", "idn-email", "idn-hostname")


class Estimate:
    """Raises a `Fault` for a schema that is past a limit, or that could never give an answer."""

    def __init__(self, root: dict[str, Json], text: bytes) -> None:
        # False if it holds something whose time the cost says nothing of, such as recursion.
        self.is_reliable = True
        self.slowness = 1
        # Whether saying why a value does not fit means saying so for each alternative.
        self.has_alternatives = False
        # About what its validator takes. Building one takes some 2 ms for each MiB.
        self.memory = 16 * KIB + 10 * len(text) + 150 * text.count(b",") + 1_200 * text.count(b"{")
        self.memory += 200 * text.count(b"[")
        self._root = root
        self._patterns = 0
        # By identity: the cost of each part, and how deep in the value each unfinished one applies.
        self._costs: dict[int, int] = {}
        self._open: dict[int, int] = {}
        try:
            self.cost = self._of(Part("", root), 0)
        except RecursionError:
            raise unusable("", "its `$ref`s lead too deep") from None

    def _of(self, part: Part, depth: int) -> int:
        pace()
        if type(part.schema) is not dict:
            return 1
        key = id(part.schema)
        if key in self._open:
            if self._open[key] == depth:
                raise unusable(part.place, "a `$ref` leads back here, for the very same value")
            self.is_reliable = False
            return 1
        if key not in self._costs:
            self._open[key] = depth
            self._costs[key] = self._measure(part, depth)
            del self._open[key]
        return self._costs[key]

    def _measure(self, part: Part, depth: int) -> int:
        schema, cost, dearest = part.schema, 1, 1
        self._note(part)
        for keyword, inner in parts_in(part):
            if keyword in _APART:
                dearest = max(dearest, self._of(inner, depth + 1))
            elif keyword not in ("$defs", "definitions"):
                cost += self._of(inner, depth + (keyword not in _ON_THE_VALUE))
        if type(reference := schema.get("$ref")) is str:
            cost += self._of(self._follow(reference), depth)
        if type(by_pattern := schema.get("patternProperties")) is dict:
            cost += sum(self._pattern(part.place, pattern) for pattern in by_pattern)
        if type(pattern := schema.get("pattern")) is str:
            cost += self._pattern(part.place, pattern)
        cost += dearest + len(encode([schema.get(key) for key in _LISTS])) // 40
        cost += _UNIQUE_COST * ("uniqueItems" in schema)
        # To know what is left over, the rest of the schema is applied once more.
        cost *= 2 if any(key in schema for key in _ON_THE_REST) else 1
        if cost > _MOST_COST:
            raise unusable(part.place, f"it is too costly to check: the limit is {_MOST_COST:,}")
        return cost

    def _note(self, part: Part) -> None:
        schema = part.schema
        # A validator keeps the whole path to each keyword.
        self.memory += 2 * part.path_length * len(schema)
        self.has_alternatives |= "anyOf" in schema or "oneOf" in schema
        self.slowness = max(self.slowness, *(n * (key in schema) for key, n in _SLOWNESS.items()))
        has_fraction = any(type(schema.get(key)) is float for key in BOUNDS)
        if has_fraction or _NUMBER.search(encode([schema.get("enum"), schema.get("const")])):
            self.slowness = _SLOWNESS_OF_MIXED_NUMBERS
        # Below an `$id`, a `$ref` starts from there and not from the root.
        has_id = schema is not self._root and str in map(type, map(schema.get, ("$id", "id")))
        is_dynamic = "$dynamicRef" in schema or "$recursiveRef" in schema
        if has_id or is_dynamic or schema.get("format") in _SLOW_FORMATS:
            self.is_reliable = False

    def _follow(self, reference: str) -> Part:
        """Follows `#/a/b`. Any other kind of reference is left to the library."""
        if len(reference) < 4 * KIB:
            start, *keys = urllib.parse.unquote(reference).split("/")
            part = Part("", self._root)
            try:
                for key in keys:
                    name = key.replace("~1", "/").replace("~0", "~")
                    part = part.at(int(name) if type(part.schema) is list else name)
                    if type(part.schema) is dict and ("$id" in part.schema or "id" in part.schema):
                        self._note(part)
                if start == "#":
                    return part
            except (LookupError, TypeError, ValueError):
                pass
        self.is_reliable = False
        return Part("", True)

    def _pattern(self, place: str, pattern: str) -> int:
        self._patterns += 1
        if self._patterns > _MOST_PATTERNS:
            raise unusable(place, f"a schema may have {_MOST_PATTERNS} patterns")
        states = _states(pattern)
        self.memory += 64 * KIB + KIB * (states + len(pattern))
        if _SLOW_TO_BUILD.search(pattern):
            self.is_reliable = False
        return states


def _states(pattern: str) -> int:
    """About how many states its automaton has. Each counted repeat copies what it follows."""
    sizes, last = [0], 0
    for token in _PATTERN_TOKEN.finditer(pattern):
        pace()
        if token[0] == "(":
            sizes.append(0)
        elif token["count"]:
            sizes[-1] = min(sizes[-1] + last * int(token["count"]), _MOST_COST + 1)
        else:
            last = sizes.pop() if token[0] == ")" and len(sizes) > 1 else 1
            sizes[-1] += last
    return sum(sizes)
