"""The drawings that are lines of text."""

import re
from collections.abc import Iterator

from ripresa.drawing.outline import Box

_SHAPES = {
    "trigger": "([{}])",
    "end": "([{}])",
    "condition": "{{{}}}",
    "switch": "{{{}}}",
    "approval": "[/{}/]",
    "signal": "[/{}/]",
    "subflow": "[[{}]]",
    "parallel": "{{{{{}}}}}",
}


def as_list(boxes: list[Box]) -> Iterator[str]:
    width = max(2 * box.depth + len(box.id) for box in boxes)
    # What stands before a node, for each body around it. A rule runs down the side of a branch.
    rules: list[str] = []
    for box in boxes:
        wires = ", ".join(f"{'' if port == 'ok' else port + ' '}→ {to}" for port, to in box.wires)
        rules[max(box.depth - 1, 0) :] = ["│ " if box.branch else "  "] * bool(box.depth)
        name = "".join([*rules[:-1], "├ "] if box.branch == box.id else rules) + box.id
        note, label = (
            f"  [{_remark(box)}]" * bool(_remark(box)),
            f"  ({box.label})" * bool(box.label),
        )
        yield f"{name:{width}}  {box.kind:9}  {wires}{note}{label}".rstrip()


def as_mermaid(boxes: list[Box]) -> Iterator[str]:
    # Numbered, since an id such as `end` is a word of Mermaid's own.
    names = {box.id: f"n{number}" for number, box in enumerate(boxes)}
    yield "flowchart TD"
    depth = 0
    for index, box in enumerate(boxes):
        # One branch ends where the next begins.
        kept = box.depth - (box.branch == box.id)
        yield from _close(depth, kept)
        if box.depth > min(depth, kept):
            yield "  " * box.depth + f'subgraph body{index} [" "]'
        depth = box.depth
        lines = filter(None, (box.label or box.id, box.kind, _remark(box)))
        text = f'"{"<br/>".join(map(_escape, lines))}"'
        yield "  " * (depth + 1) + names[box.id] + _SHAPES.get(box.kind, "[{}]").format(text)
    yield from _close(depth, 0)
    for box in boxes:
        for port, target in box.wires:
            label = "" if port == "ok" else f'|"{_escape(port)}"|'
            yield f"  {names[box.id]} {'-.->' if port == 'error' else '-->'}{label} {names[target]}"


def _remark(box: Box) -> str:
    return f"undo: {box.undo}" if box.undo else box.note


def _escape(text: str) -> str:
    return re.sub(r"[^\w ]", lambda found: f"#{ord(found[0])};", text)


def _close(depth: int, down_to: int) -> Iterator[str]:
    return ("  " * level + "end" for level in range(depth, down_to, -1))
