"""What the methods take, and how it becomes a request's fields."""

from collections.abc import Mapping
from datetime import datetime
from os import PathLike
from typing import Any, NamedTuple
from uuid import UUID

from ripresa.payloads import to_json, to_text
from ripresa.results import (
    Approval,
    Run,
)
from ripresa.v1.graph_pb2 import Graph


class Key(NamedTuple):
    """Names a run by its flow and its key."""

    flow: str
    key: str | int | UUID


# A run, its key, or its id.
RunLike = Run | Key | str
# A graph, a dict in the shape of a flow file, or the path of one.
GraphLike = Graph | Mapping[str, Any] | PathLike[str] | str


def run_fields(run: RunLike) -> dict[str, Any]:
    if isinstance(run, Key):
        return {"flow": run.flow, "key": to_text(run.key, "the key")}
    return {"run_id": id_of(run)}


def id_of(thing: Run | Approval | str) -> str:
    return thing if isinstance(thing, str) else thing.id


def time_range(since: datetime | None, until: datetime | None) -> dict[str, Any]:
    return {"from_time": since and since.astimezone(), "to_time": until and until.astimezone()}


def json_text(value: Any, name: str) -> str:
    return "" if value is None else to_json(value, name)


def request_id_text(id: str | UUID | None) -> str:
    return "" if id is None else to_text(id, "request_id")


def label_texts(labels: Mapping[str, Any] | None) -> dict[str, str] | None:
    return {name: to_text(labels[name], f"labels.{name}") for name in labels} if labels else None


def graph_of(graph: GraphLike) -> Graph:
    if isinstance(graph, Graph):
        return graph
    from ripresa.files.flow import load_flow  # Most programs never need YAML.

    return load_flow(graph)
