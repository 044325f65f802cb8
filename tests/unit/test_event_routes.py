"""A trigger's `when` and `signals`: what validation says of them, and how flow tests try them."""

import pytest

from engine_service.core.limits import Limits
from ripresa.files.mistakes import ReadError
from ripresa.names import word
from ripresa_cli.files.cases import read_suites
from ripresa_cli.testing import run_suite
from tests.support.flows import chain, end, listen, trigger, validate

ROUTE = {"event": "psp", "key": "{{ input.of }}", "name": "paid"}
CLOSED = {"properties": {"id": {}}, "additionalProperties": False}
FLOW = """\
flows:
  - name: bill
    nodes:
      - id: start
        trigger:
          event: psp
          when: event.type == 'created'
          key: "{{ event.id }}"
          signals: [{event: bank, key: "{{ input.of }}", name: "{{ event.type }}"}]
cases:
"""


def findings(node=None, **fields):
    found = validate(chain(start=trigger(**fields), last=node or listen("paid")))
    return [(each.field, word(each, "reason")) for each in found]


@pytest.mark.parametrize(
    ("fields", "field", "why"),
    [
        ({"when": "input.a"}, "when", "field_conflict"),
        ({"event": "e", "when": "vars.a"}, "when", "reference_unknown"),
        ({"event": "e", "when": "event.data.a == 1"}, "when", "reference_unknown"),
        ({"event": "e", "when": "input.a + 1"}, "when", "field_invalid"),
        ({"key": "{{ run.id }}"}, "key", "reference_unknown"),
        ({"signals": [ROUTE]}, "signals", "field_missing"),
        ({"key": "k", "signals": [ROUTE] * 21}, "signals", "value_out_of_range"),
        ({"key": "k", "signals": [ROUTE | {"event": ""}]}, "signals[0].event", "field_missing"),
        ({"key": "k", "signals": [ROUTE | {"key": ""}]}, "signals[0].key", "field_missing"),
        (
            {"key": "k", "signals": [ROUTE | {"when": "now"}]},
            "signals[0].when",
            "reference_unknown",
        ),
        ({"key": "k", "signals": [ROUTE | {"name": "payd"}]}, "signals[0].name", "never_applies"),
    ],
)
def test_a_mistake_is_found_in_its_field(fields, field, why):
    assert (f"trigger.{field}", why) in findings(**fields)


def test_the_input_schema_does_not_describe_other_events():
    fields = {"event": "psp", "when": "input.type == 'a'", "key": "{{ input.id }}"}
    assert findings(input_schema=CLOSED, signals=[ROUTE], **fields) == []


def test_only_the_trigger_reads_the_event_but_an_item_may_have_that_name():
    assert findings(end("{{ event.type }}"), event="e") == [("end.output", "reference_unknown")]
    assert findings(end("{{ input | each(event.type, as='event') }}"), event="e") == []


def differences(tmp_path, case):
    (path := tmp_path / "t.yaml").write_text(f"{FLOW}  - {case}\n")
    [suite] = read_suites(path)
    return run_suite(suite, Limits()).results[0].differences


BANK = "event: {name: bank, type: paid}"


@pytest.mark.parametrize(
    ("case", "says"),
    [
        ("{event: {id: a}, input: {type: created}, expect: {key: a}}", ""),
        ("{event: {type: other}, expect: {started: false, signals: []}}", ""),
        (f"{{{BANK}, input: {{of: 7}}, expect: {{signals: [{{key: 7, name: paid}}]}}}}", ""),
        ("{event: {id: a, type: created}, expect: {key: b}}", "key: expected b, got a"),
        ("{event: {type: other}}", "the event starts no run"),
        ("{event: {id: a, type: created}, expect: {started: false}}", "the event starts a run"),
        ("{event: {type: created}, expect: {started: true}}", "event.id is missing"),
        (f"{{{BANK}, input: {{of: 7}}, expect: {{signals: []}}}}", 'got [{"key":"7"'),
        (f"{{{BANK}, expect: {{signals: []}}}}", "input.of is missing"),
    ],
)
def test_a_flow_test_gives_the_trigger_an_event(tmp_path, case, says):
    found = differences(tmp_path, case)
    assert says in found[0] if says else found == []


@pytest.mark.parametrize("case", ["{expect: {started: false}}", "{event: {name: bnak}}"])
def test_a_case_that_could_check_nothing_is_refused(tmp_path, case):
    with pytest.raises(ReadError):
        differences(tmp_path, case)


def test_a_case_can_name_an_event_that_has_capitals(tmp_path):
    path = tmp_path / "bill.test.yaml"
    path.write_text(FLOW.replace("bank", "Bank.Paid") + "  - {event: {name: Bank.Paid}}")
    [suite] = read_suites(path)
    assert suite.cases[0].event.name == "Bank.Paid"
