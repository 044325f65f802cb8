"""Gives a strand the outputs that it would have under the new version."""

from engine_service.core.expressions import Scope
from engine_service.core.graph import Graph
from engine_service.core.nodes.node import LoopNode
from engine_service.core.values import encode
from engine_service.core.walk.continuation import Strand


def carry_outputs(strand: Strand, parent: Strand | None, old: Graph, new: Graph) -> None:
    """Forgets those of nodes that are gone, and a secret that is no longer `sensitive` or read."""

    def is_kept(id: str) -> bool:
        was, node = old.nodes.get(id), new.nodes.get(id)
        if was is None or node is None or was.kind != node.kind:
            return False
        return node.is_read or node.sensitive or not was.sensitive

    outputs = strand.outputs
    outputs.forget(frozenset(id for id in outputs.texts if not is_kept(id)))
    if parent:
        outputs.values = parent.outputs.values | {id: outputs.values[id] for id in outputs.texts}


def keep_pass(strand: Strand, loop: LoopNode, scope: Scope) -> None:
    """The new version may read an open loop's item and index, though the old one did not."""
    if loop.is_read and not loop.branches and scope.index >= 0:
        item = {"item": scope.item} if loop.kind == "foreach" else {}
        strand.outputs.put(loop.id, value := {**item, "index": scope.index}, encode(value))
