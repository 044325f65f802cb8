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
}


def as_list(boxes: list[Box]) -> Iterator[str]:
    width = max(2 * box.depth + len(box.id) for box in boxes)
    for box in boxes:
        wires = ", ".join(f"{'' if port == 'ok' else port + ' '}→ {to}" for port, to in box.wires)
        name, label = "  " * box.depth + box.id, f"  ({box.label})" if box.label else ""
        yield f"{name:{width}}  {box.kind:9}  {wires}{label}".rstrip()


def as_mermaid(boxes: list[Box]) -> Iterator[str]:
    # Numbered, since an id such as `end` is a word of Mermaid's own.
    names = {box.id: f"n{number}" for number, box in enumerate(boxes)}
    yield "flowchart TD"
    depth = 0
    for index, box in enumerate(boxes):
        yield from _close(depth, box.depth)
        if box.depth > depth:
            yield "  " * box.depth + f'subgraph body{index} [" "]'
        depth = box.depth
        text = f'"{_escape(box.label or box.id)}<br/>{box.kind}"'
        yield "  " * (depth + 1) + names[box.id] + _SHAPES.get(box.kind, "[{}]").format(text)
    yield from _close(depth, 0)
    for box in boxes:
        for port, target in box.wires:
            label = "" if port == "ok" else f'|"{_escape(port)}"|'
            yield f"  {names[box.id]} {'-.->' if port == 'error' else '-->'}{label} {names[target]}"


def _escape(text: str) -> str:
    return re.sub(r"[^\w ]", lambda found: f"#{ord(found[0])};", text)


def _close(depth: int, down_to: int) -> Iterator[str]:
    return ("  " * level + "end" for level in range(depth, down_to, -1))
