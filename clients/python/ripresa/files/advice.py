"""What to write instead, for the shorthands and the names that people try in a flow."""

import json
import re
from typing import Any

from yaml import Node, ScalarNode, SequenceNode

from ripresa.text import clip
from ripresa.v1.graph_pb2 import HttpNode

# What other tools call a field, and what it is called here. Used only where that field exists.
_OTHER_NAMES = [
    (other, name)
    for name, others in {
        "nodes": "steps tasks states jobs",
        "wires": "edges links connections transitions",
        "source": "from",
        "target": "to",
        "when": "if condition expression while",
        "id": "name",
        "input_schema": "schema",
        "cron": "schedule",
        "duration": "for seconds",
        "attempts": "max_attempts times count",
        "retry": "retries",
        "deadline": "timeout",
        "query": "params",
        "body": "json data",
        "condition": "if",
        "delay": "wait sleep",
        "undo": "compensate compensation rollback roll_back revert on_cancel",
        "parallel": "fork all fan_out",
        "concurrency": "max_concurrency parallelism max_parallel parallel workers limit",
        "tolerate": "max_failures allow_failures tolerated_failure_count continue_on_error",
        "need": "needs quorum min_success count",
        "passes": "iterations items max_items",
        "visits": "steps max_steps",
        "wait": "delay deadline max_wait",
    }.items()
    for other in others.split()
]
# The field that a lone value is meant for, by the first pattern that fits. Else it is the first.
_MEANT = {
    "DelayNode": [(r"\d{4}-", "until")],
    "HttpNode": [("", "url")],
    "ActionNode": [("", "command")],
    "RepeatNode": [(r"\d+$", "times")],
    "Retry": [(r"\d+$", "attempts"), (r"\d", "backoff"), ("", "")],
    "TriggerNode": [(r"@|\S+( \S+){4}", "cron"), ("(true|manual)$", ""), ("", "event")],
}
_BRANCH_WIRE = "`{source: NODE, port: branch, target: FIRST}`"


def for_lone_value(name: str, descriptor: Any, node: Node) -> str:
    """For `delay: 5m`, where the field `name` holds fields of its own."""
    is_list = isinstance(node, SequenceNode)
    text = "" if is_list else clip(node.value, 60)
    match descriptor.name:
        case "Graph":
            return "a flow has `name`, `nodes` and `wires`, each at the start of a line"
        case "Node":
            return "write a node as `{id: NAME, KIND: {...}}`"
        case "ParallelNode":
            return f"write `parallel: {{}}`, and under `wires` one for each branch: {_BRANCH_WIRE}"
        case "Undo":
            return "write what it does, and no node's id: `undo: {http: {method: POST, url: ...}}`"
        case "FlowLimits":
            return "write which limits: `limits: {passes: 20000, visits: 100000, wait: 120d}`"
        case "Wire":
            ends = re.fullmatch(r"(\w+) *(?:-+>|=>|>>|→) *(\w+)", text)
            source, target = ends.groups() if ends else ("NODE", "NODE")
            return f"write a wire as `{{source: {source}, target: {target}}}`"
    if (first := text.partition(":")[0]) != text and first in descriptor.fields_by_name:
        return f"put a space after `{first}:`"
    if text.lower() in ("false", "no", "off"):
        return f"to do without `{name}`, leave it out"
    first = next((f.name for f in descriptor.fields if f.is_repeated or not is_list), "")
    choices = _MEANT.get(descriptor.name, ())
    field = next((field for pattern, field in choices if re.match(pattern, text)), first)
    if not re.fullmatch(r"[\w./][\w ./<>=-]*", text):
        text = "[...]" if is_list else json.dumps(text, ensure_ascii=False)
    return f"write `{name}: {{{f'{field}: {text}' if field else ''}}}`"


def for_unknown_field(descriptor: Any, mapping: Node, name: str) -> str:
    """The end of a message, or nothing."""
    given = [key.value for key, _ in mapping.value if isinstance(key, ScalarNode)]
    fields = descriptor.fields_by_name
    for other, field in _OTHER_NAMES:
        if other == name and field in fields and field not in given:
            return f"; write `{field}`"
    if descriptor.name == "SetNode":
        return f"; write `set: {{values: {{{clip(name)}: ...}}}}`"
    if descriptor.name == "ParallelNode" and name in ("branches", "nodes", "steps", "tasks"):
        return f"; each branch is a wire, under `wires`: {_BRANCH_WIRE}"
    if descriptor.name == "ParallelNode" and name == "concurrency":
        return "; all branches start together, and it is a `foreach` that takes `concurrency`"
    if descriptor.name == "Undo" and (name in HttpNode.DESCRIPTOR.fields_by_name or name == "flow"):
        return "; it belongs inside the undo's kind, as in `undo: {http: {method: POST, url: ...}}`"
    if descriptor.name == "Graph" and name in ("passes", "visits", "wait"):
        return "; it belongs inside `limits`"
    if descriptor.name == "Node":
        kinds = [fields[each] for each in given if each in fields and fields[each].message_type]
        for kind in kinds:
            if name in kind.message_type.fields_by_name:
                return f"; it belongs inside `{kind.name}`"
        if name in ("next", "then", "else", "needs", "depends_on"):
            return "; connect nodes under `wires`: `{source: NODE, target: NODE}`"
        if name in ("race", "any"):
            return "; a race is `parallel: {need: 1}`"
        if name in ("limits", "on_failure"):
            return "; it belongs to the whole flow, beside its `name`"
        if name in ("type", "kind"):
            return "; a node's kind is the name of a field: `{id: pause, delay: {duration: 5m}}`"
    if descriptor.name.endswith("Node") and name in ("id", "label", "position", "undo"):
        return "; it belongs one level up, beside the node's kind"
    return ""
