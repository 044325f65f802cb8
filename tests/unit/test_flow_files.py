import json

import pytest
from google.protobuf.json_format import MessageToDict, MessageToJson

from ripresa.files.flow import FlowFile
from ripresa.files.mistakes import ReadError
from ripresa.text import safe
from ripresa_cli.files.inputs import read_json
from tests.support.flows import validate

CLEAN = """\
name: sample
nodes:
  - {id: start, trigger: {}}
  - id: ask
    approval: {title: "Caffè 🚀", deadline: "90", on_timeout: ON_TIMEOUT_SKIP}
wires:
  - {source: start, target: ask}
"""


@pytest.fixture
def read(tmp_path):
    def read(content, name="flow.yaml"):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return FlowFile.read(tmp_path / name)

    return read


@pytest.mark.parametrize(
    "content",
    [
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.encode("utf-16"),
        f"---\n{CLEAN}---\n",
        CLEAN.replace('"90"', "90"),
        CLEAN.replace("on_timeout: ON_TIMEOUT_SKIP", "onTimeout: Skip"),
        CLEAN.replace("trigger: {}", "trigger: "),
        CLEAN.replace("{source: start,", "{<<: {source: start},"),
    ],
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(read, content):
    assert read(content).graph == read(CLEAN).graph


def test_the_json_that_grpcurl_sends_is_a_flow_file(read):
    graph = read(CLEAN).graph
    assert read(MessageToJson(graph), "flow.json").graph == graph
    assert read(json.dumps(MessageToDict(graph), indent="\t"), "flow.json").graph == graph


def test_plain_words_stay_the_words_that_were_written(read):
    words = "[no, on, 02:30, 2030-01-31, 007, 0x1F, 1_000, .nan, '1', !!str 2, 1, -1.5e2, true, ~]"
    graph = read(f"nodes: [{{set: {{values: {{v: {words}}}}}}}]").graph
    assert MessageToDict(graph.nodes[0].set.values)["v"] == [
        *["no", "on", "02:30", "2030-01-31", "007", "0x1F", "1_000", ".nan", "1", "2"],
        *[1, -150, True, None],
    ]


BOMB = "nodes:\n- set:\n    values:\n      a0: &a0 [x, x, x, x, x, x, x, x, x]\n" + "".join(
    f"      a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]\n" for n in range(1, 20)
)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN + "name: other\n", r":8:1: `name` is given twice; see line 1"),
        (CLEAN.replace("deadline", "dedline"), r":5:\d+: no field `dedline`.*mean `deadline`"),
        (CLEAN.replace("    approval", "\tapproval"), r":5:1: indent with spaces"),
        (CLEAN.replace('"90"', "{{ input.x }}"), r":5:\d+: put a template in quotes"),
        (
            CLEAN.replace("ON_TIMEOUT_SKIP", "wait"),
            r":5:\d+: `wait` is not one of the choices: approve, rej",
        ),
        (CLEAN.replace("trigger: {}", "trigger: {}, join: {}"), r":3:\d+: `trigger` and `join`"),
        (CLEAN.replace('"90"', "!input.x "), r":5:\d+: YAML takes a leading `!`"),
        (CLEAN.replace("🚀", "").encode("latin-1"), r":5: not UTF-8"),
        (CLEAN + "---\n" + CLEAN, r"holds one flow, and this has 2"),
        ("", r"this has 0"),
        ("- " * 1_000_000, r"nested more than 30 deep"),
        ("[" * 1_000_000, r"nest"),
        ("nodes: [{end: {output: &a [*a]}}]", r"aliases nest this"),
        (BOMB, r"too large once its aliases are written out"),
        ("#" * (5 << 20), r"may take 4 MiB"),
    ],
    ids=lambda value: repr(value[-30:]),
)
def test_a_file_that_cannot_be_read_names_the_cause_and_the_line(read, content, message):
    with pytest.raises(ReadError, match=message):
        read(content)


def test_a_finding_is_traced_to_its_line_and_column(read):
    file = read(CLEAN.replace('"90"', "31d").replace("target: ask}", "target: ask, port: x}"))
    places = [file.explain(finding).split(":")[1:3] for finding in validate(file.graph)]
    assert places == [["5", "44"], ["7", "40"]]


def test_a_terminal_is_never_sent_a_control_character():
    assert safe("é\x1b[2J\r\n\x7f\x9b\u202e") == r"é\u001b[2J\r\n\u007f\u009b\u202e"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('// note\n{\n"name": "a"}', ":1:1: remove this comment"),
        ('{"nodes": [{"end": {"output": 1 // one\n}}]}', "`1 // one` is not JSON"),
        ('{"nodes": [{"end": {"output": NaN}}]}', "`NaN` is not JSON"),
    ],
)
def test_what_json_lacks_is_not_taken_for_text(read, content, message):
    with pytest.raises(ReadError, match=message):
        read(content, "flow.json")


def test_json_may_hold_characters_that_yaml_would_fold(read):
    text = "a \x85 \u2028 \x7f"
    graph = read(json.dumps({"description": text}, ensure_ascii=False), "flow.json").graph
    assert graph.description == text


def test_an_input_may_be_yaml(tmp_path):
    (path := tmp_path / "input.yml").write_text("id: 9007199254740993\ncountry: no\nsum: 12.50")
    assert read_json(path) == '{"id":9007199254740993,"country":"no","sum":12.5}'


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('{\n"a": 1,\n}', r":[23]:\d+: not valid JSON: a comma may not come last"),
        ("```json\n{}\n```", ":1:1: .*Markdown"),
        ("{'a': 1}", ":1:2: .*straight double quotes"),
        ('{"a": 1 // one\n}', ":1:9: .*no comments"),
        (" \n", "empty"),
    ],
)
def test_a_mistake_in_an_input_has_its_line_and_its_cause(tmp_path, content, message):
    (path := tmp_path / "input.json").write_text(content)
    with pytest.raises(ReadError, match=message):
        read_json(path)
