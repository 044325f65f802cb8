"""What people type into a flow file, and what they are told."""

import pytest
from google.protobuf.json_format import MessageToDict

import ripresa
from ripresa_cli.files.flows import check

FLOW = """\
name: sample
nodes:
  - {id: start, trigger: {}}
  - id: it
    NODE
wires:
  - {source: start, target: it}
"""
WHOLE = FLOW.replace("NODE", "log: {message: hello}")
NBSP = "\u00a0"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "flow.yaml"


@pytest.fixture
def read(path):
    def read(text):
        path.write_text(text)
        return ripresa.load_flow(path)

    return read


def node_of(graph):
    return MessageToDict(graph.nodes[1], preserving_proto_field_name=True)


@pytest.mark.parametrize("field", ["query", "form"])
def test_what_is_sent_as_text_keeps_its_spelling(read, field):
    written = "{api: 2.0, v: 1.10, to: +15555550123, id: 9007199254740993, n: [1e3, 7, 1.5]}"
    assert node_of(read(FLOW.replace("NODE", f"http: {{{field}: {written}}}")))["http"][field] == {
        "api": "2.0",
        "v": "1.10",
        "to": "+15555550123",
        "id": "9007199254740993",
        "n": ["1e3", 7, 1.5],
    }


def test_a_body_keeps_its_spelling_if_a_header_makes_a_form_of_it(read):
    node = "http: {body: {v: 1.10}, headers: {Content-Type: application/x-www-form-urlencoded}}"
    assert node_of(read(FLOW.replace("NODE", node)))["http"]["body"] == {"v": "1.10"}


def test_an_amount_is_a_number_and_a_null_header_is_left_out(read):
    node = "http: {body: {amount: 12.50, n: -1e3}, headers: {A: null, B: 'null', C: 1.10}}"
    assert node_of(read(FLOW.replace("NODE", node)))["http"] == {
        "body": {"amount": 12.5, "n": -1000},
        "headers": {"B": "null", "C": "1.10"},
    }


@pytest.mark.parametrize(
    ("node", "says"),
    [
        ("delay: 5m", ":5:12: write `delay: {duration: 5m}`"),
        ("delay: 2030-01-01T00:00:00Z", 'write `delay: {until: "2030-01-01T00:00:00Z"}`'),
        ("http: {url: /a, retry: 3}", "write `retry: {attempts: 3}`"),
        ("http: {url: /a, retry: true}", "write `retry: {}`"),
        ("http: {url: /a, retry: false}", "to do without `retry`, leave it out"),
        ("http: https://shop.test/a", 'write `http: {url: "https://shop.test/a"}`'),
        ("switch: [{when: a, port: b}]", "write `switch: {cases: [...]}`"),
        ("parallel: [a, b]", "one for each branch: `{source: NODE, port: branch, target: FIRST}`"),
        ("parallel: {branches: [a]}", "each branch is a wire"),
        ("undo: refund", "write what it does, and no node's id"),
        ("undo: {url: /refund}", "it belongs inside the undo's kind"),
        ("http: {url: /a, undo: {}}", "it belongs one level up"),
        ("compensate: {}", "write `undo`"),
        ("race: {}", "a race is `parallel: {need: 1}`"),
        ("foreach: {items: input, max_concurrency: 5}", "write `concurrency`"),
        ("limits: {passes: 5}", "it belongs to the whole flow"),
        ("set: {total: 1}", "write `set: {values: {total: ...}}`"),
        ("http:\n    url: /a", ":6:5: no field `url` here; it belongs inside `http`"),
        ("http: {url: /a, label: A}", "it belongs one level up"),
        ("http: {url: /a, params: {a: 1}}", "no field `params` here; write `query`"),
        ("type: http", "a node's kind is the name of a field"),
        ("end: {output: {phone: +15555550123}}", 'write "+15555550123" for text'),
        ("end: {output: 0.12345678901234567890}", "keeps only 0.12345678901234568"),
        ("end: {output: 1e-400}", "keeps only 0.0"),
        ("end: {output: {total: 12,50}}", "`50` has no value: inside { } a comma ends a value"),
        ("log: {message: Hello, world}", "`world` has no value"),
        ("end: {output: {a:1}}", "put a space after the colon"),
        ("log:\n      message:hello", "put a space after `message:`"),
        ("log:\n      message: Order #{{ input.id }}", "takes `#{{ input.id }}` for a comment"),
        ("end:\n      output:\n        channel: #alerts", "takes `#alerts` for a comment"),
        ("log:\n      message: 2nd reminder for #{{ input.id }}", "for a comment"),
        ("log:\n      message: 3 items in order #12", "takes `#12` for a comment"),
        ("log:\n      message: Order #INV-{{ input.id }}", "for a comment"),
        ("log:\n      message: Tell #billing of {{ input.id }}", "for a comment"),
        ("repeat: {times: 2.000}", "`times` is a whole number below 2^31, not `2.000`"),
        ("log:\n      message: Note: this", "put text that holds `: ` in quotes"),
        ("log:\n      message: {{ a }} and b", "put a template in quotes"),
        ("log:\n      message: @ann", "put text that starts with @"),
        ("log:\n      message: > 5 items", "put this text in quotes"),
        ('log:\n      message: "\\d+"', "write a backslash in double quotes as"),
        ('log:\n      message: "open', ":6:16: this quote is not closed"),
        ("log:\n      message: \u201cHello\u201d", ":6:16: YAML does not take curly quotes"),
        ("log: {message: \u201c{{ a }}\u201d}", "curly quotes"),
        ("log:\n      message: a\x1b", ":6:17: remove the control character U+001B"),
        ("condition:\n      when: ! input.paid", "write `not` in an expression"),
        ("condition: {when: input.a[0] > 1}", "put text that holds a bracket"),
        ("notify: {to: [ann, ~]}", "this item is empty"),
        (f"end:\n      output:\n        total:{NBSP}1", ":7:9: there is a no-break space"),
        (f"end:\n      output: 12{NBSP}", "no-break space"),
        (
            "log:\n\tmessage: a\n\tlevel: info",
            ":6:1: indent with spaces, not a tab; see also line 7",
        ),
    ],
)
def test_a_mistake_in_a_node_is_told_with_what_to_write(read, node, says):
    with pytest.raises(ripresa.ReadError) as raised:
        read(FLOW.replace("NODE", node))
    [mistake] = raised.value.mistakes
    assert says in str(mistake)


@pytest.mark.parametrize(
    ("text", "says"),
    [
        (f"```yaml\n{WHOLE}```\n", ":1:1: remove the Markdown fences"),
        (f"Here it is\n\n```yaml\n{WHOLE}```\n", ":3:1: remove the Markdown fences"),
        (WHOLE.replace("  ", NBSP * 2), "no-break space (U+00A0)"),
        (WHOLE.replace("id: it", "id: it\u200b"), ":4:9: there is a zero width space"),
        (WHOLE.replace("- id", "\u2013 id"), "starts with a plain hyphen"),
        (f"<<<<<<< HEAD\n{WHOLE}=======\n>>>>>>> other\n", "merge conflict"),
        (
            WHOLE.replace("{source: start, target: it}", "start -> it"),
            "{source: start, target: it}",
        ),
        (WHOLE.replace("nodes", "steps"), "no field `steps` here; write `nodes`"),
        ("nodes:\n  start: {trigger: {}}", "write `nodes` as a list"),
        ("flows: [a.yaml]\ncases: [{}]", "give it to `ripresa test`"),
    ],
)
def test_a_mistake_in_the_whole_is_told_with_what_to_write(read, text, says):
    with pytest.raises(ripresa.ReadError) as raised:
        read(text)
    assert says in str(raised.value)


@pytest.mark.parametrize(
    ("written", "value"),
    [
        ("Order # a comment", "Order"),
        ("Order #a comment", "Order"),
        ("3 #3 is enough", 3),
        ("2 days #48 hours", "2 days"),
        ("Order # or {{ input.id }}", "Order"),
        ("'Order #12'", "Order #12"),
        ("\u201cRipresa\u201d is ready", "\u201cRipresa\u201d is ready"),
        ("'\u201cHello\u201d'", "\u201cHello\u201d"),
        (f"12{NBSP}EUR", f"12{NBSP}EUR"),
        ("{a: , b: null}", {"a": None, "b": None}),
        ("|\n        ```\n        #1: a\n        ```", "```\n#1: a\n```\n"),
    ],
)
def test_what_only_looks_like_a_mistake_is_read(read, written, value):
    graph = read(FLOW.replace("NODE", f"end:\n      output: {written}"))
    assert node_of(graph)["end"]["output"] == value


MANY = """\
name: sample
nodes:
  - {id: start, trigger: {}}
  - {id: a, delay: 5m}
  - {id: b, http: {uri: /a, retry: 3, body: [+1, +2]}}
  - {id: c, approval: {title: A, quorum: two, on_timeout: wait}}
  - {id: d, condition: {when: inptu.ready}}
wires:
  - {source: start, target: a}
  - {source: a, target: b}
  - {source: b, target: c}
  - {source: c, port: approved, target: d}
"""


def test_all_mistakes_are_reported_in_order_with_the_findings_of_other_nodes(path):
    path.write_text(MANY)
    [checked] = check([path])
    lines = [mistake.place.split(":")[1] for mistake in checked.error.mistakes]
    assert lines == ["4", "5", "5", "5", "5", "6", "6"]
    assert [finding.node_id for finding in checked.findings] == ["d"]


NESTED = """http:
      url: https://example.com
      method: POST
      body:
        a: {b: fine}
        a.b: "{{ input.name | uper }}"
        lines:
          - 7
          - {sku: "{{ steps.nope.body }}"}
          - input.total"""


def test_each_finding_in_data_points_at_its_own_text(path):
    path.write_text(FLOW.replace("NODE", NESTED))
    [checked] = check([path])
    marks = {each.field: checked.file.mark_of(each) for each in checked.findings}
    assert {field: (mark.line + 1, mark.column + 1) for field, mark in marks.items()} == {
        "http.body.a.b": (10, 14),
        "http.body.lines[1].sku": (13, 19),
        "http.body.lines[2]": (14, 13),
    }


def test_no_finding_echoes_a_mistake_in_the_wires(path):
    path.write_text(WHOLE.replace("source", "from"))
    [checked] = check([path])
    assert (len(checked.error.mistakes), checked.findings) == (1, [])


def test_a_file_of_mistakes_is_given_up_on(read):
    with pytest.raises(ripresa.ReadError) as raised:
        read("nodes:\n" + "- {delay: 5m}\n" * 1_000)
    assert len(raised.value.mistakes) == 100
