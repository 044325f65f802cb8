"""Whatever graph is written as a file, or as a dict, reads back the same."""

import pytest
import yaml
from google.protobuf.json_format import MessageToDict, ParseDict
from hypothesis import given, settings
from hypothesis import strategies as st

import ripresa
from ripresa.v1.graph_pb2 import Graph
from tests.support.shell import ROOT

TRAPS = [
    *["null", "~", "true", "no", "<<", "1.10", "+1", "1e3", ".5", "007", "2030-01-31", "1d", "!"],
    *["{{", " #1", "#", ": ", "- ", "'", '"', "\\", "\n", "\r", "\t", " ", ",", "```", "---"],
    *["\u00a0", "\u201c", "\u201d", "\u2028", "\x85", "\ufeff", "\0", "é", "🚀", "a"],
]
TEXT = st.lists(st.sampled_from(TRAPS), max_size=4).map("".join) | st.text(max_size=8)
NUMBER = st.floats(allow_nan=False, allow_infinity=False) | st.integers(-9, 9)
JSON = st.recursive(
    st.none() | st.booleans() | NUMBER | TEXT,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXT, inner, max_size=3),
    max_leaves=5,
)


def messages(descriptor):
    """From the descriptors, so that a new field is covered as soon as it exists."""
    if descriptor.name in ("Value", "Struct"):
        return JSON if descriptor.name == "Value" else st.dictionaries(TEXT, JSON, max_size=3)
    choices = {}
    for field in descriptor.fields:
        entry = st.tuples(st.just(field.name), values(field))
        choices.setdefault(field.containing_oneof or field.name, []).append(entry)
    groups = st.tuples(*(st.one_of(*entries, st.none()) for entries in choices.values()))
    return groups.map(lambda entries: dict(filter(None, entries)))


def values(field):
    if field.message_type and field.message_type.GetOptions().map_entry:
        return st.dictionaries(TEXT, values(field.message_type.fields[1]), max_size=2)
    if field.message_type:
        one = messages(field.message_type)
    elif field.enum_type:
        one = st.sampled_from([value.name for value in field.enum_type.values])
    else:
        kinds = {field.TYPE_STRING: TEXT, field.TYPE_BOOL: st.booleans(), field.TYPE_DOUBLE: NUMBER}
        one = kinds.get(field.type, st.integers(-5, 2**31 - 1))
    return st.lists(one, min_size=1, max_size=4) if field.is_repeated else one


@pytest.fixture(scope="module")
def reread(tmp_path_factory):
    path = tmp_path_factory.mktemp("written") / "flow.yaml"

    def reread(graph):
        path.write_bytes(ripresa.dump_flow(graph).encode())
        return ripresa.load_flow(path)

    return reread


@settings(max_examples=150)
@given(messages(Graph.DESCRIPTOR))
def test_any_graph_survives_being_written(reread, fields):
    graph = ParseDict(fields, Graph())
    assert reread(graph) == graph


@settings(max_examples=300)
@given(JSON)
def test_any_value_survives_in_a_body_and_in_a_query(reread, value):
    graph = ParseDict({"nodes": [{"http": {"query": {"a": value}, "body": value}}]}, Graph())
    assert reread(graph) == graph


def test_the_examples_survive_as_files_and_as_dicts_and_other_tools_read_the_same(reread):
    paths = [path for path in ROOT.glob("examples/*.yaml") if ".test." not in path.name]
    assert paths
    for graph in map(ripresa.load_flow, paths):
        assert reread(graph) == graph
        assert ripresa.load_flow(MessageToDict(graph)) == graph
        assert ripresa.load_flow(yaml.safe_load(ripresa.dump_flow(graph))) == graph


def test_what_is_written_is_as_a_person_would_write_it():
    text = """\
name: sample
nodes:
- id: ask
  approval:
    title: "Refund {{ input.amount }}?"
    description: |
      Two
      lines
    deadline: 2d
    on_timeout: skip
    quorum: 2
wires:
- {source: start, target: ask}
"""
    assert ripresa.dump_flow(ripresa.load_flow(yaml.safe_load(text))) == text
