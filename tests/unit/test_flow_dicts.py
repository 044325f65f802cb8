"""A flow that a program gives as a dict."""

from decimal import Decimal

import pytest
from google.protobuf.json_format import MessageToDict

import ripresa


def load_node(**node):
    return MessageToDict(ripresa.load_flow({"nodes": [node]}).nodes[0])


def test_a_dict_is_read_as_a_file_is(tmp_path):
    node = {"id": "it", "notify": {"to": "dev", "subject": 7, "retry": {"attempts": "2"}}}
    graph = {
        "name": "sample",
        "nodes": ({"id": "start", "trigger": None}, node),
        "wires": {"source": "start", "target": "it"},
    }
    (path := tmp_path / "flow.yaml").write_text("""
        name: sample
        nodes:
          - {id: start, trigger: {}}
          - {id: it, notify: {to: dev, subject: 7, retry: {attempts: 2}}}
        wires:
          - {source: start, target: it}
    """)
    assert ripresa.load_flow(graph) == ripresa.load_flow(path)


def test_a_mistake_in_a_dict_has_its_path():
    with pytest.raises(ValueError, match="delay") as raised:
        ripresa.load_flow({"nodes": [{"id": "a", "delay": "5m"}, {"log": {"mesage": None}}]})
    assert str(raised.value).splitlines() == [
        "graph.nodes[0].delay: write `delay: {duration: 5m}`",
        "graph.nodes[1].log.mesage: no field `mesage` here; did you mean `message`?",
    ]


def test_text_in_a_dict_is_never_taken_for_anything_else():
    values = {"a": "+1", "b": "null", "c": "\u201cx\u201d", "<<": {"d": None}, "e": ""}
    assert load_node(end={"output": values}) == {"end": {"output": values}}


@pytest.mark.parametrize(
    ("given", "read"),
    [
        ({"http": {"url": "u", "retry": None}}, {"http": {"url": "u"}}),
        ({"delay": {"until": None, "duration": "5m"}}, {"delay": {"duration": "5m"}}),
        ({"log": None, "delay": {"duration": "5m"}, "end": None}, {"delay": {"duration": "5m"}}),
        ({"end": {"output": None, "fail": None}}, {"end": {"output": None}}),
        ({"id": "a", "join": None}, {"id": "a", "join": {}}),
    ],
)
def test_none_leaves_a_field_out_unless_it_says_something(given, read):
    assert load_node(**given) == read


def test_a_graph_that_was_read_back_keeps_the_numbers_in_its_query():
    graph = ripresa.load_flow({"nodes": [{"http": {"query": {"limit": 10, "tiny": 1e-9}}}]})
    assert graph.nodes[0].http.query["tiny"] == 1e-9
    assert ripresa.load_flow(MessageToDict(graph)) == graph


def test_a_decimal_in_a_query_keeps_its_spelling():
    assert load_node(http={"query": {"v": Decimal("1.10")}}) == {"http": {"query": {"v": "1.10"}}}
