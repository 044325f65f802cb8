"""Checks the keys that expressions read from `steps.<id>` and `input`, where the graph knows them.

A misspelt key is a missing value, and in a condition that is silently false.
"""

from engine_service.core.faults import quote
from engine_service.core.findings import Findings
from engine_service.core.graph.wiring import Wiring
from engine_service.core.nodes.fields import Read
from engine_service.core.nodes.foreach import Foreach
from engine_service.core.nodes.node import LoopNode, Node
from engine_service.core.nodes.parallel import Parallel
from engine_service.core.nodes.repeat import Repeat
from engine_service.core.pacing import pace
from engine_service.core.values import Json
from ripresa.v1.reason_pb2 import Reason

_ERROR_KEYS = ("reason", "message", "outcome")
_FAILURE_KEYS = ("index", "reason", "message")
_LISTS = {
    "failures": "the first one is `failures[0]`",
    "finished": "ask whether `'NODE' in` it, or for the first to finish read `finished[0]`",
}
_INSTEAD = {"set": "; read what it sets from `vars`", "trigger": "; read the run's `input`"}


def check_step_keys(reads: dict[str, list[Read]], wiring: Wiring, findings: Findings) -> None:
    for id in wiring.order:
        for read in reads.get(id, ()):
            pace()
            name, key = read.reference[:2]
            node = wiring.nodes.get(key or "") if name == "steps" else None
            if node and node.id in wiring.loops:
                _check_step_key(id, read, node, wiring, findings)


def _check_step_key(id: str, read: Read, node: Node, wiring: Wiring, findings: Findings) -> None:
    key, what = read.reference.field, f"`steps.{node.id}`"
    why_no_error = _why_no_error(node, wiring)
    if read.in_undo and node.id == id:
        why_no_error = "an undo reads its node's output only if that node has succeeded"
    can_hold_error = not why_no_error
    is_open = node.id in wiring.loops[id] or (read.in_loop and id == node.id)
    keys = node.declared.keys_during_a_pass if is_open else node.declared.keys
    if is_open and isinstance(node, Parallel):
        message = f"{what} holds nothing until its branches are over; read it after its `done`"
        findings.error(Reason.REASON_REFERENCE_NOT_READY, id, read.field, message)
        return
    if node.declared.holds_anything or (key is None and (keys or can_hold_error)):
        return
    if key == "error" and (keys or can_hold_error):
        if not can_hold_error:
            message = f"{what} never holds an `error`: {why_no_error}"
            findings.warning(Reason.REASON_NEVER_APPLIES, id, read.field, message)
        elif (part := read.reference.path[2:3]) and part[0] not in _ERROR_KEYS:
            message = f"an `error` has no {quote(part[0])}; it has {', '.join(_ERROR_KEYS)}"
            findings.error_on_save(Reason.REASON_REFERENCE_UNKNOWN, id, read.field, message)
    elif key not in keys:
        if not keys:
            message = f"{what} holds nothing, as its node is a `{node.kind}`"
            message += _INSTEAD.get(node.kind, "")
        else:
            when = ""
            if isinstance(node, Foreach | Repeat):
                when = " during a pass" if is_open else " once the loop is over"
            hint = findings.suggestion(str(key), (*keys, "error")) or f"; it has {', '.join(keys)}"
            message = f"{what} has no {quote(str(key))}{when}{hint}"
        findings.error_on_save(Reason.REASON_REFERENCE_UNKNOWN, id, read.field, message)
    elif key == "results" and isinstance(node, LoopNode) and not node.collect:
        message = f"its `results` are always empty, as `{node.id}` has no `collect`"
        findings.warning(Reason.REASON_NEVER_APPLIES, id, read.field, message)
    elif key in _LISTS and isinstance(node, LoopNode):
        _check_list(id, read, node, wiring, findings)


def _why_no_error(node: Node, wiring: Wiring) -> str:
    """A failure that is caught leaves an `error` under the node, whatever its kind."""
    if node.id in wiring.catching:
        return ""
    for id in reversed(wiring.loops[node.id]):
        loop = wiring.nodes[id]
        assert isinstance(loop, LoopNode)
        if id in wiring.catching and not loop.forks:
            return ""
        if loop.forks or loop.tolerate:
            part = "branch" if isinstance(loop, Parallel) else "pass"
            return f"a {part} that fails leaves no steps; read `steps.{id}.failures`"
    return "with no `error` wire, a failure ends the run"


def _check_list(id: str, read: Read, loop: LoopNode, wiring: Wiring, findings: Findings) -> None:
    """For what is read from `failures` or `finished`."""
    key, (index, part, *_) = read.reference.field, (*read.reference.path[2:], "", "")
    can_have_failures = loop.tolerate or loop.need or not _why_no_error(loop, wiring)
    if index and not index.lstrip("-").isdecimal():
        message = f"`{key}` is a list, and has no {quote(index)}; {_LISTS[str(key)]}"
        findings.error(Reason.REASON_REFERENCE_UNKNOWN, id, read.field, message)
    elif key == "failures" and part and part not in _FAILURE_KEYS:
        message = f"a failure has no {quote(part)}; it has {', '.join(_FAILURE_KEYS)}"
        findings.error(Reason.REASON_REFERENCE_UNKNOWN, id, read.field, message)
    elif key == "failures" and not can_have_failures:
        message = f"`{loop.id}` has no `tolerate` and no `error` wire, so a failure ends the run"
        message = f"its `failures` are always empty: {message}"
        findings.warning(Reason.REASON_NEVER_APPLIES, id, read.field, message)


def check_input_keys(
    reads: dict[str, list[Read]], schema: dict[str, Json], findings: Findings
) -> None:
    properties = schema.get("properties")
    if type(properties) is not dict or "patternProperties" in schema or "$ref" in schema:
        return
    unread, unknown = properties.copy(), []
    for id, node_reads in reads.items():
        for field, (name, key, *_), *_ in node_reads:
            pace()
            if name == "input" and key is not None:
                unread.pop(key, None)
                if key not in properties:
                    unknown.append((id, field, key))
    # An open schema may leave fields out. One that is nearly the name of an unread one is a slip.
    is_closed = schema.get("additionalProperties") is False
    for id, field, key in unknown:
        pace()
        hint = findings.suggestion(key, properties if is_closed else unread, likeness=0.8)
        message = f"the `input_schema` has no {quote(key)}{hint}"
        if is_closed:
            findings.error_on_save(Reason.REASON_REFERENCE_UNKNOWN, id, field, message)
        elif hint:
            findings.warning(Reason.REASON_REFERENCE_UNKNOWN, id, field, message)
