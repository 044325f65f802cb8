"""What the editor's script asks. A call is a form with a field of JSON, and its answer is JSON."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

import msgspec
from aiohttp import web

import ripresa
from ripresa import Run, Step
from ripresa.files.mistakes import ReadError
from ripresa.files.writing import dump_flow
from ripresa.names import word
from ripresa.v1 import engine_service_pb2 as pb
from ripresa.v1.flow_service_pb2 import GetFlowRequest, SaveFlowRequest
from ripresa.v1.graph_pb2 import Finding, Graph, Layout, Position, Wire
from ripresa.v1.reason_pb2 import Reason
from ripresa.v1.run_service_pb2 import ListRunsRequest, ListStepsRequest
from ripresa_console import versions
from ripresa_console.editor import documents, merging, offers, trials
from ripresa_console.editor.documents import Refused
from ripresa_console.editor.scene import scene_of
from ripresa_console.page import Page, Problem

_RECENT_RUNS = 20


class Question(msgspec.Struct):
    """Each call reads the fields that it needs."""

    graph: dict[str, Any] = {}
    # A node's id, and one of its fields or ports.
    node: str = ""
    part: str = ""
    # Of a file, a list, a flow or a run.
    name: str = ""
    data: bytes = b""
    # The version that the draft began from, or 0 for a new flow.
    version: int = 0
    # Empty for a tidy flow. A save with none leaves the stored ones alone.
    positions: dict[str, tuple[float, float]] | None = None
    # The nodes that the author has moved, which a merge and a save leave where they are.
    moved: list[str] = []
    trial: trials.Trial = msgspec.field(default_factory=trials.Trial)

    async def read_graph(self) -> Graph:
        # A graph may take megabytes, and other pages are waiting.
        return await asyncio.to_thread(documents.from_json, self.graph)


async def answer(page: Page) -> web.Response:
    if not (call := _CALLS.get(page.request.match_info["call"])):
        raise Problem(404, "not_found")
    try:
        if "SaveFlow" not in page.allowed:
            raise Refused(page.words["editor"]["not_allowed"])
        question = msgspec.json.decode(page.form.get("json", ""), type=Question)
        found, status = await call(page, question), 200
    except (Refused, ReadError, ValueError, RecursionError) as error:
        found, status = {"error": str(error)}, 400
    except (ripresa.Invalid, ripresa.NotFound, ripresa.Conflict) as error:
        found, status = {"error": error.message, "reason": error.reason}, 400
    body = msgspec.json.encode(found)
    return web.Response(body=body, status=status, content_type="application/json")


async def _validate(page: Page, graph: Graph) -> list[Finding]:
    """Refuses a graph that is too large to lay out."""
    found = await page.client.call(pb.ValidateRequest(graph=graph))
    if large := [each for each in found.findings if word(each, "reason") == "graph_too_large"]:
        raise Refused(large[0].message)
    return list(found.findings)


async def _check(page: Page, question: Question) -> Any:
    graph = await question.read_graph()
    findings = [
        {"node": each.node_id, "field": each.field, "message": each.message}
        | {"severity": word(each, "severity")}
        for each in await _validate(page, graph)
    ]
    return {"findings": findings, "scene": await asyncio.to_thread(scene_of, graph, page.words)}


async def _names(page: Page, question: Question) -> Any:
    place = pb.NodeField(node_id=question.node, field=question.part)
    request = pb.ValidateRequest(graph=await question.read_graph(), names_at=place)
    found = await page.client.call(request)
    return {"names": list(found.names), "filters": list(found.filters)}


async def _refusals(page: Page, question: Question) -> Any:
    wire = Wire(source=question.node, port=question.part)
    request = pb.ValidateRequest(graph=await question.read_graph(), new_wire=wire)
    refused, words = (await page.client.call(request)).refused_targets, page.words["editor"]
    return [
        (id, words["backwards" if reason == Reason.REASON_GRAPH_CYCLE else "leaves_body"])
        for id, reason in refused.items()
    ]


async def _offers(page: Page, question: Question) -> Any:
    return await offers.offered(page.client, question.name)


async def _write(page: Page, question: Question) -> Any:
    return await asyncio.to_thread(dump_flow, await question.read_graph())


async def _import(page: Page, question: Question) -> Any:
    file = await asyncio.to_thread(documents.read_file, question.name, question.data)
    found = await page.client.call(pb.ValidateRequest(graph=file.graph))
    documents.check_import(file, list(found.findings))
    return await _with_scene(page, file.graph, question)


async def _paste(page: Page, question: Question) -> Any:
    """Some nodes and the wires among them, which need not make a flow."""
    file = await asyncio.to_thread(documents.read_file, question.name, question.data)
    documents.check_drawable(file.graph)
    await _validate(page, file.graph)
    return await _with_scene(page, file.graph, question)


async def _review(page: Page, question: Question) -> Any:
    """How the draft differs from its flow, or if that has moved on, what the others have done."""
    graph = await question.read_graph()
    try:
        newest = await page.client.get_flow(graph.name)
    except ripresa.NotFound:
        graph.ClearField("name")  # It is asked for above the changes.
        changes = await asyncio.to_thread(versions.compare, Graph(), graph)
        return {"newest": 0, "savedBy": "", "changes": changes}
    old, new = newest.proto.graph, graph
    if question.version not in (0, newest.version):
        old, new = await _base(page, graph.name, question.version), old
    changes = await asyncio.to_thread(versions.compare, old, new)
    return {"newest": newest.version, "savedBy": newest.saved_by, "changes": changes}


async def _merge(page: Page, question: Question) -> Any:
    mine = await question.read_graph()
    newest = await page.client.call(GetFlowRequest(name=mine.name, include_layout=True))
    graphs = await _base(page, mine.name, question.version), mine, newest.flow.graph
    three = [await asyncio.to_thread(documents.as_json, graph) for graph in graphs]
    # The script knows how to rename them, and then asks again.
    if namesakes := merging.namesakes(*three):
        return {"namesakes": namesakes, "taken": [node.id for node in newest.flow.graph.nodes]}
    merged, clashes = await asyncio.to_thread(merging.merge, *three)
    question.positions = (question.positions or {}) | _unmoved(newest.layout, question)
    found = await _with_scene(page, await asyncio.to_thread(documents.from_json, merged), question)
    scene = await asyncio.to_thread(scene_of, newest.flow.graph, page.words, newest.layout)
    saved = {"graph": three[2], "scene": scene, "version": newest.flow.version}
    return found | {"newest": saved, "clashes": clashes}


async def _base(page: Page, name: str, version: int) -> Graph:
    try:
        graph: Graph = (await page.client.get_flow(name, version=version)).proto.graph
    except ripresa.NotFound:
        return Graph()  # The flow was deleted, and another has its name.
    return graph


async def _save(page: Page, question: Question) -> Any:
    graph = await question.read_graph()
    if question.positions and question.version:
        with suppress(ripresa.NotFound):  # The save then reports the conflict.
            newest = await page.client.call(GetFlowRequest(name=graph.name, include_layout=True))
            theirs = _unmoved(newest.layout, question)
            question.positions = {id: theirs.get(id, at) for id, at in question.positions.items()}
    request = SaveFlowRequest(
        graph=graph, expected_version=question.version, layout=_layout(question)
    )
    return (await page.client.call(request)).flow.version


async def _try(page: Page, question: Question) -> Any:
    graph = await question.read_graph()
    response = await page.client.call(trials.request_for(graph, question.trial))
    return await asyncio.to_thread(trials.outcome_of, graph, response)


async def _test_case(page: Page, question: Question) -> Any:
    graph = await question.read_graph()
    response = await page.client.call(trials.request_for(graph, question.trial))
    return await asyncio.to_thread(trials.as_test, graph, question.trial, response)


async def _runs(page: Page, question: Question) -> Any:
    found = await page.client.call(ListRunsRequest(flow=question.name, page_size=_RECENT_RUNS))
    return [
        {"id": run.id, "key": run.key, "time": run.start_time}
        | {"state": page.words["state"][run.state]}
        for run in map(Run, found.runs)
    ]


async def _past_trial(page: Page, question: Question) -> Any:
    run = await page.client.get_run(question.name)
    steps = await offers.first_of(page.client, ListStepsRequest(run_id=run.id, page_size=200))
    return trials.trial_from(run, list(map(Step, steps)))


async def _with_scene(page: Page, graph: Graph, question: Question) -> dict[str, Any]:
    scene = await asyncio.to_thread(scene_of, graph, page.words, _layout(question))
    return {"graph": await asyncio.to_thread(documents.as_json, graph), "scene": scene}


def _unmoved(stored: Layout, question: Question) -> dict[str, tuple[float, float]]:
    """The stored positions of the nodes that the author has not moved."""
    moved = set(question.moved)
    return {id: (at.x, at.y) for id, at in stored.positions.items() if id not in moved}


def _layout(question: Question) -> Layout | None:
    if question.positions is None:
        return None
    return Layout(positions={id: Position(x=x, y=y) for id, (x, y) in question.positions.items()})


_CALLS: dict[str, Callable[[Page, Question], Awaitable[Any]]] = {
    "check": _check,
    "names": _names,
    "refusals": _refusals,
    "offers": _offers,
    "write": _write,
    "import": _import,
    "paste": _paste,
    "review": _review,
    "merge": _merge,
    "save": _save,
    "try": _try,
    "test-case": _test_case,
    "runs": _runs,
    "past-trial": _past_trial,
}
