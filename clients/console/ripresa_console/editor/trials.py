"""A draft on trial: `Simulate`, with what is set in the editor's panel."""

import json
from datetime import timedelta
from typing import Annotated, Any, Literal

import msgspec

from ripresa import Run, Step
from ripresa.drawing.outline import outline
from ripresa.files.writing import dump_values
from ripresa.kinds import KINDS
from ripresa.names import short_names
from ripresa.text import clip, write_duration
from ripresa.v1 import engine_service_pb2 as pb
from ripresa.v1.approval_service_pb2 import DECISION_APPROVE, DECISION_REJECT
from ripresa.v1.graph_pb2 import Graph
from ripresa.v1.reason_pb2 import Reason
from ripresa_console.editor.documents import Refused
from ripresa_console.editor.forms import mock_style
from ripresa_console.story.path import mark_of, path_of

_REASONS = short_names(Reason.DESCRIPTOR)[1]
_DECISIONS = {"approve": DECISION_APPROVE, "reject": DECISION_REJECT}
# A trial must fail as a run could, since the flow may read the reason.
_USUAL_REASONS = {"subflow": "subflow_failed", "notify": "mail_failed"}
_STEPS_SHOWN, _DATA_SHOWN = 500, 20_000
_LONGEST = timedelta(days=400).total_seconds()


class Mock(msgspec.Struct):
    outcome: Literal["output", "approve", "reject", "timeout", "error"]
    # An output or a form. JSON stays text on its way, which keeps every integer exact.
    json: str = ""
    # Of an error. With none, it is the usual one for the node's kind.
    reason: str = ""
    # In seconds.
    after: Annotated[float, msgspec.Meta(ge=0, le=_LONGEST)] = 0


class Trial(msgspec.Struct):
    input: str = "{}"
    # By the name of a node or of its undo, one for each visit.
    mocks: dict[str, list[Mock]] = {}


def request_for(graph: Graph, trial: Trial) -> pb.SimulateRequest:
    senders = [node.id for node in graph.nodes if _sends(node.WhichOneof("kind") or "")]
    undos = [_undo_of(node.id) for node in graph.nodes if node.HasField("undo")]
    request = pb.SimulateRequest(
        graphs=[graph], input_json=trial.input.strip() or "{}", recorded_nodes=senders + undos
    )
    for id, mocks in _with_reasons(graph, trial).items():
        request.mocks[id].visits.extend(_as_message(id, mock) for mock in mocks)
    return request


def _with_reasons(graph: Graph, trial: Trial) -> dict[str, list[Mock]]:
    kinds = {node.id: node.WhichOneof("kind") or "" for node in graph.nodes}
    kinds |= {_undo_of(node.id): node.undo.WhichOneof("kind") or "" for node in graph.nodes}
    mocks = {}
    for id, visits in trial.mocks.items():
        usual = _USUAL_REASONS.get(kinds.get(id, ""), "connection_failed")
        mocks[id] = [msgspec.structs.replace(each, reason=each.reason or usual) for each in visits]
    return mocks


def _undo_of(id: str) -> str:
    """What a simulation calls this node's undo."""
    return f"{id}.undo"


def _name_of(step: Step) -> str:
    """What its mock and its requests go by."""
    return _undo_of(step.node_id) if step.undo else step.node_id


def _sends(kind: str) -> bool:
    return bool(mock_style(kind)) and "error" in KINDS[kind].ports


def _as_message(id: str, mock: Mock) -> pb.Mock:
    if mock.outcome == "timeout":
        return pb.Mock(timeout=True)
    message = pb.Mock()
    message.after.FromTimedelta(timedelta(seconds=mock.after))
    if mock.outcome == "error":
        message.error = Reason.ValueType(_REASONS.get(mock.reason, 0))
    elif mock.outcome == "output":
        _read_json(id, mock.json)
        message.output_json = mock.json.strip() or "{}"
    else:
        _read_json(id, mock.json)
        message.decision, message.form_json = _DECISIONS[mock.outcome], mock.json.strip()
    return message


def _read_json(place: str, text: str) -> Any:
    try:
        return msgspec.json.decode(text.strip() or "{}")
    except (ValueError, RecursionError) as error:
        raise Refused(f"{place}: {error}") from None


def outcome_of(graph: Graph, response: pb.SimulateResponse) -> dict[str, Any]:
    run, steps = Run(response.run), list(map(Step, response.steps))
    failure = response.run.failure
    path = path_of(run, outline(graph), steps, len(steps))
    sent: dict[str, list[str]] = {}
    for request in response.requests:
        sent.setdefault(request.node, []).append(request.request_json)
    requests = {id: iter(each) for id, each in sent.items()}

    def request_of(step: Step) -> str:
        return next(requests.get(_name_of(step), iter(())), "")

    return {
        "state": run.state,
        "elapsed": write_duration(_length(run)),
        "output": clip(response.run.output_json, _DATA_SHOWN),
        "failure": ": ".join(filter(None, (failure.node_id, failure.message))),
        "path": path.as_json(),
        "count": len(steps),
        "steps": [
            {
                "node": step.node_id,
                "mark": mark_of(step, run),
                "time": write_duration(
                    step.start_time + (step.elapsed or timedelta()) - run.start_time
                ),
                "message": clip(step.message, 500),
                "output": clip(step.proto.output_json, _DATA_SHOWN),
                "request": clip(request_of(step), _DATA_SHOWN),
            }
            for step in steps[:_STEPS_SHOWN]
        ],
    }


def _length(run: Run) -> timedelta:
    return (run.end_time or run.start_time) - run.start_time


def as_test(graph: Graph, trial: Trial, response: pb.SimulateResponse) -> str:
    """A file for `ripresa test`, which expects what the trial gave."""
    run, steps = Run(response.run), list(map(Step, response.steps))
    # The step of a `join` that never filled says that it had no visit.
    visits = [each.node_id for each in steps if not each.undo and each.reason != "join_never_fills"]
    expect: dict[str, Any] = {"state": run.state}
    expect |= {"reason": run.failure.reason} if run.failure else {"output": run.output}
    expect |= {"visits": visits, "elapsed": write_duration(_length(run))}
    if ended := [each for each in steps if each.undo and each.elapsed is not None]:
        expect["undos"] = [each.node_id for each in ended if not each.reason]
    used = set(map(_name_of, steps))
    mocks = {
        id: [_as_written(id, mock) for mock in each]
        for id, each in _with_reasons(graph, trial).items()
        if id in used
    }
    case = {"name": "as tried in the editor", "input": _read_json("input", trial.input)}
    case |= {"mocks": mocks, "expect": expect}
    return dump_values({"flows": [f"{graph.name or 'flow'}.yaml"], "cases": [case]})


def _as_written(id: str, mock: Mock) -> dict[str, Any]:
    if mock.outcome == "timeout":
        return {"timeout": True}
    after = {"after": write_duration(timedelta(seconds=mock.after))} if mock.after else {}
    if mock.outcome == "error":
        return {"error": mock.reason, **after}
    if mock.outcome == "output":
        return {"output": _read_json(id, mock.json), **after}
    form = {"form": _read_json(id, mock.json)} if mock.json.strip() else {}
    return {"decision": mock.outcome, **form, **after}


def trial_from(run: Run, steps: list[Step]) -> Trial:
    """The input of a past run, and what the world answered at each of its visits and undos."""
    trial = Trial(run.proto.input_json or "{}")
    for step in steps:
        is_over = step.elapsed is not None or step.stopped
        if step.kind in KINDS and mock_style(step.kind) and is_over:
            trial.mocks.setdefault(_name_of(step), []).append(_mock_from(step))
    return trial


def _mock_from(step: Step) -> Mock:
    # An effect's time takes in all its attempts, and a mock is for one.
    was_retried = step.durable and KINDS[step.kind].family == "effect"
    after = 0 if was_retried else round((step.elapsed or timedelta()).total_seconds(), 3)
    output = step.output if isinstance(step.output, dict) else {}
    # One that lost a race never had its answer.
    if step.stopped or step.port == "timeout" or step.reason == "effect_timeout":
        return Mock("timeout")
    if step.reason == "http_status" and "status" in output:
        reply = {key: value for key, value in output.items() if key != "error"}
        return Mock("output", json.dumps(reply, ensure_ascii=False), after=after)
    if step.reason:
        return Mock("error", reason=step.reason, after=after)
    if mock_style(step.kind) != "decision":
        return Mock("output", step.proto.output_json or "{}", after=after)
    if output.get("timed_out") or not output.get("decisions"):
        return Mock("timeout")
    form = output["decisions"][-1].get("form")
    text = json.dumps(form, ensure_ascii=False) if form else ""
    return Mock("approve" if step.port == "approved" else "reject", text, after=after)
