"""`ripresa test`, `validate` and `draw`, as whole commands."""

import json
import re
import subprocess
from itertools import pairwise
from xml.etree import ElementTree

import jsonschema_rs
import pytest
import yaml
from google.protobuf.json_format import MessageToJson
from hypothesis import given, settings

from ripresa.drawing.layout import WIDTH, lay_out
from ripresa.drawing.outline import outline
from ripresa.files.mistakes import ReadError
from ripresa_cli.files.cases import read_suites
from tests.support.flows import call, chain
from tests.support.oracle import graphs, spec_of
from tests.support.shell import RIPRESA, ROOT, Shell

CASES = sorted((ROOT / "tests" / "cases").glob("*.yaml"))
FLOW = """\
name: pay
nodes:
  - {id: start, trigger: {}}
  - {id: each, label: '<b>"x" & y', foreach: {items: input.items}}
  - {id: call, http: {url: "https://example.com", retry: {attempts: 3, backoff: 1h}}}
  - {id: end, end: {output: {n: "{{ steps.each.passes }}", ok: true}}}
  - {id: oops, log: {message: oops}}
wires:
  - {source: start, target: each}
  - {source: each, port: done, target: end}
  - {source: each, port: error, target: oops}
  - {source: each, port: body, target: call}
"""


@pytest.fixture
def shell(tmp_path):
    (tmp_path / "pay.yaml").write_text(FLOW)
    return Shell(tmp_path)


def write_cases(shell, *cases):
    (shell.folder / "t.yaml").write_text(
        "flows: [pay.yaml]\ncases:\n" + "".join(f"  - {each}\n" for each in cases)
    )
    return "t.yaml"


def test_every_case_of_the_walk_passes(shell):
    assert shell("test", *CASES).endswith(" passed, 0 failed\n")


def test_a_failing_case_says_what_differs_and_which_wires_were_never_taken(shell):
    file = write_cases(
        shell,
        "{name: wrong, input: {items: [1]}, mocks: {call: {output: {}}},"
        " expect: {output: {n: 2, ok: 1}, visits: [start, each, end], elapsed: 1s}}",
        "{name: unmocked, input: {items: [1]}, expect: {state: failed}}",
        "{name: valid, expect: {findings: [graph_cycle]}}",
        "{name: right, input: {items: []}}",
    )
    printed = shell("test", file, "--junit", "out.xml", status=1)
    for line in (
        "✗ wrong  (t.yaml:3:5)",
        "output.n: expected 2, got 1",
        "output.ok: expected 1, got true",
        "elapsed: expected 1s, got 0s",
        "+call",
        "it failed at call: `call` has no mock [mock_missing]",
        "validation does not report graph_cycle",
        "no case took: each.error → oops\n",
        "1 passed, 3 failed",
    ):
        assert line in printed
    [suite] = ElementTree.parse(shell.folder / "out.xml").getroot()
    assert [(case.get("name"), len(case)) for case in suite] == [
        ("wrong", 1),
        ("unmocked", 1),
        ("valid", 1),
        ("right", 0),
    ]


def test_a_request_that_differs_is_named_with_its_place(shell):
    case = "{input: {items: %s}, mocks: {call: {output: {status: %s}}}, expect: {requests: %s}}"
    file = write_cases(
        shell,
        case % ("[1]", 503, "{call: {query: {page: 2}, headers: {X-A: b}, attempts: 1}}"),
        case % ("[1, 2]", 200, "{call: [{}, {method: put, body: {a: 1}}, {}]}"),
    )
    printed = shell("test", file, status=1)
    for line in (
        'requests.call.query.page: expected "2", got nothing',
        'requests.call.headers.x-a: expected "b", got null',
        "requests.call.attempts: expected 1, got 3",
        "requests.call: expected 3 requests, got 2",
        'requests.call[1].method: expected "PUT", got "GET"',
        'requests.call[1].body: expected {"a":1}, got null',
    ):
        assert line in printed


@pytest.mark.parametrize(
    ("mock", "elapsed"),
    [
        ("{output: {status: 503}}", "3h"),
        ("{output: {status: 404}}", "0"),
        ("{timeout: true}", "3h90s"),
        ("{output: {status: 302}}", "0"),
        ("{error: connection_failed}", "3h"),
    ],
)
def test_a_mocked_failure_is_retried_as_a_real_one_would_be(shell, mock, elapsed):
    expect = f"{{visits: [start, each, call, oops], elapsed: {elapsed}}}"
    shell(
        "test",
        write_cases(
            shell, f"{{input: {{items: [1]}}, mocks: {{call: [{mock}]}}, expect: {expect}}}"
        ),
    )


@pytest.mark.parametrize(
    ("case", "says"),
    [
        ("{mocks: {cal: {output: 1}}}", "t.yaml:3:14: no node `cal` to mock; did you mean `call`"),
        ("{mocks: {oops: {error: http_status}}}", "t.yaml:3:14: `log` nodes take no mock"),
        ("{mocks: {call: {output: 1, timeout: true}}}", "exactly one of"),
        ("{expect: {reason: http_stats}}", "did you mean `http_status`"),
        ("{expect: {outptu: 1}}", "did you mean `output`"),
        ("{expect: {elapsed: soon}}", "not a duration"),
        ("{expect: {requests: {each: []}}}", "no node `each` that sends a request"),
        ("{expect: {requests: {call: {bdy: 1}}}}", "did you mean `body`"),
        ("{mocks: {call: {attempts: []}}}", "list what each attempt gets"),
        ("{mocks: {call: {attempts: [{attempts: []}]}}}", "no field `attempts`"),
    ],
)
def test_a_mistake_in_a_case_is_never_a_pass(shell, case, says):
    with pytest.raises(ReadError, match=says):
        list(read_suites(shell.folder / write_cases(shell, case)))


def test_validate_shows_the_line_and_checks_the_calls_among_its_files(shell):
    for name, callee in ("ab", "ba"):
        (shell.folder / f"{name}.json").write_text(MessageToJson(chain(name, sub=call(callee))))
    (shell.folder / "pay.yaml").write_text(FLOW.replace("steps.each", "steps.eahc"))
    line = FLOW.replace("steps.each", "steps.eahc").splitlines()[5]
    printed = shell("validate", "a.json", "b.json", "pay.yaml", status=1)
    assert "a flow reaches itself: a → b → a [subflow_cycle]" in printed
    assert printed.endswith(
        "pay.yaml:6:33: error: node end, end.output.n: no node `eahc`; did you mean `each`?"
        f" [reference_unknown]\n    {line}\n{' ' * 36}^\n"
    )
    assert shell.json("validate", "a.json") == [{"file": "a.json", "valid": True, "findings": []}]


def test_draw_keeps_a_label_as_text_in_every_form(shell):
    listed = shell("draw", "pay.yaml", "--format", "list").splitlines()
    assert [re.match(r" *\w+", line)[0] for line in listed] == [
        "start",
        "each",
        "  call",
        "end",
        "oops",
    ]
    mermaid = shell("draw", "pay.yaml")
    assert ("<b>" in mermaid, mermaid.count("subgraph"), mermaid.count("->")) == (False, 1, 4)
    picture = ElementTree.fromstring(shell("draw", "pay.yaml", "--format", "svg"))
    assert '<b>"x" & y' in [each.text for each in picture.iter("{http://www.w3.org/2000/svg}text")]


@settings(max_examples=100)
@given(graphs())
def test_in_any_drawing_wires_point_down_and_no_two_nodes_overlap(drawn):
    boxes = outline(spec_of(*drawn))
    order = [box.id for box in boxes]
    assert all(order.index(source) < order.index(target) for source, _, target in drawn[1])
    points, routes = lay_out(boxes)
    assert all(route[0].y < route[-1].y for _, route in routes)
    placed = sorted((point.y, point.x) for point in points.values())
    assert all(a[0] < b[0] or b[1] - a[1] >= WIDTH for a, b in pairwise(placed))


def test_the_editors_schema_takes_every_example_and_refuses_a_misspelt_field():
    schema = jsonschema_rs.validator_for(
        json.loads((ROOT / "docs" / "flow.schema.json").read_text())
    )
    flows = [path for path in (ROOT / "examples").glob("*.yaml") if ".test." not in path.name]
    assert [schema.is_valid(yaml.safe_load(path.read_text())) for path in flows] == [True] * len(
        flows
    )
    assert not schema.is_valid(yaml.safe_load(FLOW.replace("retry", "retries")))


def test_the_shell_can_complete_a_command(tmp_path):
    words = {"_RIPRESA_COMPLETE": "complete_bash", "COMP_WORDS": "ripresa val", "COMP_CWORD": 1}
    assert Shell(tmp_path, **words)().split() == ["validate"]


@pytest.mark.parametrize(
    ("mock", "says"),
    [
        ("{after: 3s}", "a mock has exactly one of: output,"),
        ("{output: {}, after: soon}", "`soon` is not a duration"),
        ("{output: {}, after: -1s}", "-1s is not between 0s and 400d"),
        ("{timeout: true, after: 3s}", "never answers, so it has no `after`"),
        ("{attempts: [{output: {}}], after: 3s}", "give `after` to each of the `attempts`"),
    ],
)
def test_an_after_that_cannot_be_meant_is_refused_with_its_place(shell, mock, says):
    file = write_cases(shell, f"{{mocks: {{call: {mock}}}}}")
    with pytest.raises(ReadError, match=rf"t.yaml:3:\d+: .*{re.escape(says)}"):
        list(read_suites(shell.folder / file))


def test_each_attempt_answers_after_its_own_time(shell):
    attempts = "[{output: {status: 503}, after: 2s}, {output: {}, after: 3s}]"
    case = "{input: {items: [1]}, mocks: {call: {attempts: %s}}, expect: {elapsed: 1h5s}}"
    assert "1 passed" in shell("test", write_cases(shell, case % attempts))


def test_a_flow_that_is_missing_is_traced_to_the_test_that_names_it(shell):
    (file := shell.folder / "t.yaml").write_text("cases: [{}]\nflows: [pay.yaml, gone.yaml]")
    with pytest.raises(ReadError, match=r"t.yaml:2:19: no file `gone.yaml`"):
        list(read_suites(file))


def test_a_case_that_cannot_be_started_fails_alone_and_with_its_place(shell):
    file = write_cases(shell, "{start_time: 9999-01-01T00:00:00Z}", "{input: {items: []}}")
    printed = shell("test", file, status=1)
    assert "(t.yaml:3:5)\n      start_time is after the year 8000" in printed
    assert printed.endswith("1 passed, 1 failed\n")


def test_tests_can_come_through_a_pipe(shell):
    text = f"flows: [{shell.folder}/pay.yaml]\ncases: [{{input: {{items: []}}}}]"
    done = subprocess.run(
        [RIPRESA, "test", "/dev/stdin"], input=text, capture_output=True, text=True
    )
    assert done.stdout.endswith("1 passed, 0 failed\n"), done.stderr


def test_a_path_that_cannot_be_looked_at_is_named_with_the_cause(shell):
    name = "x" * 300
    assert shell("validate", name, status=1) == f"error: {name}: File name too long\n"


def test_a_form_that_no_approver_could_send_fails_a_case_that_does_not_expect_that(shell):
    (shell.folder / "pay.yaml").write_text("""
nodes: [{id: start, trigger: {}}, {id: ask, approval: {title: Go, form: {required: [why]}}}]
wires: {source: start, target: ask}
""")
    case = "{mocks: {ask: {decision: approve}}, expect: %s}"
    file = write_cases(shell, case % "{state: failed}", case % "{reason: form_invalid}")
    [report] = shell.json("test", file, status=1)
    [said], passed = (result["differences"] for result in report["results"])
    assert re.fullmatch(r"it failed: .*why.* \[form_invalid\]", said)
    assert passed == []


def test_a_status_that_is_no_number_fails_the_case_whatever_it_expects(shell):
    (shell.folder / "pay.yaml").write_text("""
nodes: [{id: start, trigger: {}}, {id: call, http: {url: "https://example.com"}}]
wires: {source: start, target: call}
""")
    case = '{mocks: {call: {output: {status: "500"}}}, expect: {state: %s}}'
    file = write_cases(shell, case % "succeeded", case % "failed")
    [report] = shell.json("test", file, status=1)
    for result in report["results"]:
        assert "the `status` in the mock of `call` must be" in result["differences"][-1]


def test_validate_warns_of_two_flows_of_one_name_but_not_two_with_none(shell):
    (shell.folder / "copy.yaml").write_text(FLOW)
    printed = shell("validate", "pay.yaml", "copy.yaml")
    assert re.search("copy.yaml:1:.* warning: .*pay.yaml has the name `pay` too", printed)
    for name in ("a.yaml", "b.yaml"):
        (shell.folder / name).write_text(FLOW.removeprefix("name: pay\n"))
    assert shell("validate", "a.yaml", "b.yaml").count(": ok") == 2


def test_one_expected_address_needs_no_list(shell):
    (shell.folder / "t.yaml").write_text("""
flows:
  - nodes:
      - {id: start, trigger: {}}
      - {id: mail, notify: {subject: Hi, to: [ann], emails: [bob@example.com]}}
    wires: [{source: start, target: mail}]
cases:
  - mocks: {mail: {output: {}}}
    expect: {requests: {mail: {to: ann, emails: bob@example.com}}}
""")
    assert "1 passed" in shell("test", "t.yaml")


def test_a_signals_deadline_comes_before_a_later_mocked_error(shell):
    (shell.folder / "t.yaml").write_text("""
flows:
  - nodes: [{id: start, trigger: {}}, {id: paid, signal: {name: paid, deadline: 1d}}]
    wires: [{source: start, target: paid}]
cases:
  - mocks: {paid: {error: payload_invalid, after: 2d}}
    expect: {reason: signal_timeout, elapsed: 1d}
""")
    assert "1 passed" in shell("test", "t.yaml")
