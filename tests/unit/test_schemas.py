"""What a JSON Schema may hold, what it admits, and where the work of checking is done."""

import pickle
from contextvars import copy_context

import pytest

from engine_service.core.faults import Fault, short_name
from engine_service.core.graph import compile_graph
from engine_service.core.pacing import PACER, Pacer
from engine_service.core.schemas import Schema
from ripresa.v1.reason_pb2 import Reason
from tests.support.flows import chain, trigger, validate

TREE = {"properties": {"name": {"type": "string"}, "children": {"items": {"$ref": "#"}}}}
ANCHORED = {"$defs": {"n": {"$anchor": "n", "type": "number"}}, "items": {"$ref": "#n"}}
DYNAMIC = {"$dynamicAnchor": "n", "type": "array", "items": {"$dynamicRef": "#n"}}
BUNDLED = {
    "$defs": {"n": {"$id": "https://example.com/n", "type": "number"}},
    "items": {"$ref": "https://example.com/n"},
}
DOUBLING = {f"d{n}": {"allOf": [{"$ref": f"#/$defs/d{n + 1}"}] * 2} for n in range(60)}
ORDER = {
    "type": "object",
    "properties": {
        "id": {"type": "string", "format": "uuid"},
        "sku": {"type": "string", "pattern": r"^[A-Z]{3}-\d+$"},
        "price": {"type": "number", "multipleOf": 0.01},
    },
    "required": ["id"],
}
DRAFT_4 = {"$schema": "http://json-schema.org/draft-04/schema#"}
DRAFT_7 = {"$schema": "http://json-schema.org/draft-07/schema#"}
REFERRING = {"$ref": "#/definitions/a", "definitions": {"a": {}}, "title": "A"}
AN_ORDER = {"id": "0e000e00-0000-4000-8000-000000000e00", "sku": "ABC-1", "price": 19.99}


def flow(schema):
    return chain(start=trigger(input_schema=schema))


def refusal(schema, value):
    try:
        compile_graph(flow(schema)).trigger.admit(value)
    except Fault as fault:
        return f"{short_name(fault.reason)}: {fault.message}"
    return None


@pytest.mark.parametrize(
    ("schema", "good", "bad"),
    [
        ({"format": "email"}, "ada+x@example.com", "ada"),
        ({"format": "email"}, "ada@example.com", "Ada <ada@example.com>"),
        ({"format": "date"}, "2028-02-29", "2027-02-29"),
        ({"format": "date-time"}, "2030-01-31T09:00:00+01:00", "2030-01-31T09:00:00"),
        ({"format": "time"}, "09:00:00Z", "25:00:00Z"),
        ({"format": "duration"}, "P1DT2H", "2 hours"),
        ({"format": "uri"}, "https://example.com/a?b", "example.com"),
        ({"format": "uuid"}, AN_ORDER["id"], "0e000e00"),
        ({"format": "ipv4"}, "192.0.2.1", "192.0.2.256"),
        ({"format": "idn-hostname"}, "münchen.example", "-a.example"),
        ({"multipleOf": 0.01}, 19.99, 19.991),
        ({"pattern": r"^(?=.*\d)(?!.*\s).{8,}$"}, "abcdefg1", "abcdefgh"),
        ({"pattern": r"^(.)\1$"}, "aa", "ab"),
        ({"pattern": r"^[\p{L} ]{1,60}$"}, "Zoë Ł", "Zoë 2"),
        ({"pattern": "^(a+)+$"}, "aaa", "a" * 500_000 + "!"),
        (TREE, {"children": [{"children": [{"name": "a"}]}]}, {"children": [{"name": 1}]}),
        (ANCHORED, [1], ["1"]),
        (DYNAMIC, [[[]]], [[1]]),
        (BUNDLED, [1], ["1"]),
        ({"maximum": 2**63 - 1}, 2**63 - 1, 2**63),
        ({"minimum": -(2**63)}, -(2**63), -(2**63) - 1),
        ({"maximum": 2**64 - 1}, 2**64 - 1, 2**64),
        ({"exclusiveMaximum": 2**63}, 2**63 - 1, 2**63),
        ({"maximum": 10**23}, 10**23, 10**23 + 1),
        ({"uniqueItems": True}, [1, True], [{"a": 1, "b": 2}, {"b": 2.0, "a": 1}]),
        ({"uniqueItems": True}, [10**30 + n for n in range(30_000)], [10**30] * 2),
    ],
    ids=lambda value: str(value)[:24],
)
def test_what_a_schema_admits(schema, good, bad):
    assert validate(flow(schema)) == []
    assert refusal(schema, good) is None
    assert refusal(schema, bad).startswith("input_invalid: input")


def test_every_amount_in_cents_is_a_multiple_of_a_cent():
    assert refusal({"items": {"multipleOf": 0.01}}, [n / 100 for n in range(20_000)]) is None


@pytest.mark.parametrize(
    ("part", "said"),
    [
        ({"type": "thing"}, "`properties.a.type`, `thing` is not a type"),
        (
            {"type": ["string", None]},
            "`properties.a.type`, to name the type null, put it in quotes",
        ),
        ({"required": True}, "`properties.a.required`, list the names"),
        ({"items": [{}]}, "`properties.a.items`, give one schema"),
        ({"pattern": "(a"}, "`properties.a.pattern`, `(a` is not a regular expression"),
        ({"minLength": -1}, "`properties.a.minLength`,"),
        ({"$ref": "#/$defs/none"}, "`properties.a.$ref`, `#/$defs/none` is not a part"),
        ({"$ref": "#none"}, "`properties.a.$ref`, `#none` is not a part"),
        ({"$ref": "other.json"}, "`properties.a.$ref`, `other.json` is not a part"),
        ({"$ref": "other.json#/a"}, "`properties.a.$ref`, `other.json#/a` is not a part"),
        ({"anyOf": [{"$ref": "#/properties/a"}]}, "`properties.a`, a `$ref` leads back"),
        ({"enum": [1, 2**60]}, "`properties.a.enum[1]`, a number of 2^53 or more"),
        ({"pattern": "((a{100}){100}){100}"}, "`properties.a`, it is too costly"),
        ({"$ref": "#/$defs/d0"}, "`$defs.d48`, it is too costly"),
        ({"allOf": [{"pattern": "a"}] * 101}, "`properties.a.allOf[100]`, a schema may have 100"),
    ],
)
def test_a_refusal_names_its_place(part, said):
    [finding] = validate(flow({"properties": {"a": part}, "$defs": DOUBLING | {"d60": {}}}))
    assert (short_name(finding.reason), finding.field) == ("field_invalid", "trigger.input_schema")
    assert f"at {said}" in finding.message


@pytest.mark.parametrize("uri", ["", "#"])
def test_a_draft_that_is_the_schema_itself_is_refused(uri):
    [finding] = validate(flow({"$schema": uri})).errors
    assert "at `$schema`" in finding.message
    assert "is not draft 4, 6, 7" in finding.message


def test_a_reference_is_never_fetched_or_read(mock, tmp_path):
    endpoint, file = mock.endpoint(), tmp_path / "schema.json"
    file.write_text("{}")
    for uri in (endpoint.url, file.as_uri()):
        assert "at `$ref`" in refusal({"$ref": uri}, 1)
        assert "at `$schema`" in refusal({"$schema": uri}, 1)
    assert not endpoint.calls


@pytest.mark.parametrize(
    ("schema", "said"),
    [
        ({"items": {"format": "emial"}}, "at `items`, the format `emial` is not checked; did you"),
        (DRAFT_7 | {"format": "uuid"}, "not checked"),
        (DRAFT_4 | {"const": 1}, "`const` checks nothing before draft 6"),
        (DRAFT_7 | {"unevaluatedProperties": False}, "checks nothing before draft 2019-09"),
        (DRAFT_7 | REFERRING | {"maximum": 5}, "`maximum` checks nothing beside `$ref`"),
        (DRAFT_7 | REFERRING, None),
        (REFERRING | {"maximum": 5}, None),
        (DRAFT_7 | {"items": [{}], "additionalItems": False, "if": {}, "then": {}}, None),
        ({"prefixItems": [{}], "additionalItems": False}, "`additionalItems` checks nothing"),
        ({"else": {"required": ["a"]}}, "`else` checks nothing without `if`"),
        ({"minContains": 2}, "`minContains` checks nothing without `contains`"),
        (
            {"type": "array", "maxLength": 3},
            "`maxLength` checks nothing but a value of type `string`",
        ),
        ({"type": ["string", "null"], "minimum": 0}, "but a value of type `number`"),
        ({"type": ["integer", "array"], "minimum": 0, "maxItems": 3}, None),
        ({"requried": ["a"]}, "so it checks nothing; did you mean `required`?"),
        ({"amount": {"type": "number"}}, "a field goes under `properties`"),
        ({"type": "string", "nullable": True}, "to admit null"),
        ({"x-order": 1, "format": "password", "properties": {"requried": {}}}, None),
    ],
)
def test_what_would_check_nothing_is_a_warning(schema, said):
    findings = validate(flow(schema))
    assert findings.errors == []
    assert [said in each.message for each in findings] == ([True] if said else [])


@pytest.mark.parametrize(
    ("schema", "value"),
    [
        ({"pattern": "[ab]*a[ab]{900}c"}, "ab" * 500_000),
        ({"items": {"enum": [*map(str, range(5_000)), 0]}}, [0] * 400_000),
    ],
    ids=["pattern", "enum"],
)
def test_a_large_value_for_a_costly_schema_is_refused_unchecked(schema, value):
    assert refusal(schema, value).startswith("payload_too_large")


def test_a_large_value_is_told_which_part_is_wrong():
    orders = [AN_ORDER] * 10_000 + [{"id": 7}]
    assert refusal({"items": ORDER}, orders).startswith("input_invalid: input.10000.id:")


class Counting(Pacer):
    def __init__(self, error=None):
        self.calls, self._error = 0, error

    def in_subprocess(self, function, *arguments):
        self.calls += 1
        if self._error:
            raise self._error
        function, arguments = pickle.loads(pickle.dumps((function, arguments)))
        return pickle.loads(pickle.dumps(function(*arguments)))

    def run(self, function, *arguments):
        context = copy_context()
        context.run(PACER.set, self)
        return context.run(function, *arguments)


@pytest.mark.parametrize(
    ("schema", "value", "is_in_line"),
    [
        (ORDER, AN_ORDER, True),
        ({"items": ORDER}, [AN_ORDER] * 20, True),
        ({"type": "array"}, [1] * 100_000, True),
        ({"items": ORDER}, [AN_ORDER] * 10_000, False),
        ({"items": {"minimum": 0.5}}, [1e300] * 5_000, False),
        ({"items": {"minimum": 0.5}}, [10**3_000] * 10, False),
        ({"items": {"multipleOf": 1e-300}}, [1] * 5_000, False),
        ({"items": {"not": {"enum": [0.5, 1.5]}}}, [1] * 50_000, False),
        ({"pattern": "(?i)a"}, "a", False),
        ({"pattern": "(?=a)"}, "a", False),
        ({"properties": {str(n): {"type": "null"} for n in range(5_000)}}, {}, False),
        (
            {"properties": {"k" * 20_000: {"allOf": [{"minimum": n} for n in range(500)]}}},
            {},
            False,
        ),
        (TREE, {}, False),
    ],
    ids=lambda value: str(value)[:24],
)
def test_only_what_could_take_long_leaves_the_process(schema, value, is_in_line):
    pacer = Counting()
    pacer.run(Schema(schema).check, "it", value, Reason.REASON_INPUT_INVALID)
    assert pacer.calls == (0 if is_in_line else 1)


@pytest.mark.parametrize(("error", "lack"), [(TimeoutError, "time"), (MemoryError, "memory")])
def test_a_subprocess_that_is_stopped_gives_a_refusal(error, lack):
    [finding] = Counting(error).run(validate, flow(TREE))
    assert f"too much {lack} to build" in finding.message
    # A stored schema is not built again to be loaded, so a busy machine cannot make it unreadable.
    stored = Counting(error).run(lambda: compile_graph(flow(TREE), is_stored=True))
    with pytest.raises(Fault, match=f"against its schema takes too much {lack}"):
        Counting(error).run(stored.trigger.admit, {})
