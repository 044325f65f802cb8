"""Short ways to write graphs."""

import json
from itertools import pairwise

from google.protobuf.json_format import ParseDict

from engine_service.core.graph import examine
from ripresa.v1.graph_pb2 import Graph


def graph(wires, name="flow", **nodes):
    """`graph("start>a a.then>b", a={...}, b={...})`. There is a `start` trigger unless given."""
    nodes = {"start": {"trigger": {}}, **nodes}
    described = []
    for wire in wires.split():
        source, target = wire.split(">")
        source, _, port = source.partition(".")
        described.append({"source": source, "port": port, "target": target})
    listed = [{"id": id, **node} for id, node in nodes.items() if node is not None]
    return ParseDict({"name": name, "nodes": listed, "wires": described}, Graph())


def chain(name="flow", **nodes):
    """The nodes one after another, each by its usual port."""
    ids, wires = ["start", *(id for id in nodes if id != "start")], []
    for source, target in pairwise(ids):
        port = ".approved" if "approval" in nodes.get(source, ()) else ""
        wires.append(f"{source}{port}>{target}")
    return graph(" ".join(wires), name, **nodes)


def assign(**values):
    return {"set": {"values": values}}


def log(message="note"):
    return {"log": {"message": message}}


def delay(duration):
    return {"delay": {"duration": str(duration)}}


def ask(title="Go ahead?", **fields):
    return {"approval": {"title": title, **fields}}


def post(url, **fields):
    return {"http": {"method": "POST", "url": url, **fields}}


def listen(name="go", **fields):
    return {"signal": {"name": name, **fields}}


def call(flow, **fields):
    return {"subflow": {"flow": flow, **fields}}


def act(command="work", server="agent", **fields):
    return {"action": {"server": server, "command": command, **fields}}


def parallel(**fields):
    return {"parallel": fields}


def trigger(**fields):
    return {"trigger": fields}


def end(output):
    return {"end": {"output": output}}


def output(run):
    assert run.output_json, run
    return json.loads(run.output_json)


def validate(spec):
    return examine(spec)[1]
