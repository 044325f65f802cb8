"""Answers an editor's questions about an unfinished graph, by the rules that check it."""

from collections import defaultdict
from collections.abc import Callable, Iterator

from engine_service.core.expressions import Reference
from engine_service.core.faults import Fault
from engine_service.core.findings import Findings
from engine_service.core.graph.build import build_nodes
from engine_service.core.graph.order import Order
from engine_service.core.graph.own_limits import OwnLimits
from engine_service.core.graph.references import RUN_KEYS, check_place
from engine_service.core.graph.sight import Sight
from engine_service.core.graph.wiring import Wire, Wiring
from engine_service.core.limits import Limits
from engine_service.core.nodes.fields import Read
from engine_service.core.nodes.node import LoopNode
from engine_service.core.nodes.set import Set
from engine_service.core.paced import paced
from engine_service.core.pacing import pace
from engine_service.core.values import Json
from ripresa.v1 import graph_pb2
from ripresa.v1.reason_pb2 import Reason

# A loop's fields that are read between its passes, and so see its body.
_BETWEEN_PASSES = ("foreach.collect", "repeat.when", "repeat.until", "repeat.every")
_INPUT_DEPTH = 3


class Draft:
    """For a graph that is within the limits of size."""

    def __init__(self, spec: graph_pb2.Graph) -> None:
        self._spec, findings = spec, Findings()
        bounds = OwnLimits.read(spec.limits, findings).under(Limits())
        self._nodes, self._fields = build_nodes(spec, bounds, findings)
        self._triggers = [id for id, node in self._nodes.items() if node.kind == "trigger"]
        self._wiring = Wiring(spec, self._nodes, self._triggers, findings)

    def refused_targets(self, source: str, port: str) -> dict[str, Reason.ValueType]:
        """The nodes that a new wire from this port must not reach, and why."""
        wiring, refused = self._wiring, {}
        if source in wiring.places:
            # A node that is not reached yet must stand where the nodes that it leads to stand.
            places = dict(wiring.places)
            for id, reached in self._walk_back(list(places), lambda w: not wiring.opens_body(w)):
                places[id] = places[reached]
            for id, place in paced(places.items()):
                wire = Wire(source, port, id, 0)
                behind = wiring.place_behind(wire)
                begins_branch = wiring.opens_body(wire) and behind[-1].first
                if behind != place or begins_branch:
                    refused[id] = Reason.REASON_LOOP_BODY_OPEN
        earlier = [source, *self._triggers, *(id for id, _ in self._walk_back([source]))]
        return refused | dict.fromkeys(earlier, Reason.REASON_GRAPH_CYCLE)

    def names_at(self, id: str, field: str) -> list[str]:
        """What an expression in this field of this node can read, such as `steps.get.body`."""
        schemas = [self._fields[each].schema_read for each in self._triggers]
        inputs = ["input", *(name for each in schemas[:1] for name in _keys_of("input", each))]
        if id in self._triggers:
            is_about_event = not field.startswith("trigger.concurrency")
            return inputs + ["event.type", "event.id"] * is_about_event
        always = [*(f"run.{key}" for key in RUN_KEYS), "now"]
        if id not in self._wiring.places or id not in self._nodes:
            return inputs + always
        return [*inputs, *self._names_by_place(id, field), *always]

    def _names_by_place(self, id: str, field: str) -> Iterator[str]:
        wiring, in_loop = self._wiring, field in _BETWEEN_PASSES
        order, sight = Order(wiring), Sight(wiring)

        def can_read(name: str, key: str | None = None) -> bool:
            pace()
            try:
                read = Read(field, Reference(name, key), in_loop, False, False)
                check_place(id, read, wiring, order, sight)
            except Fault:
                return False
            return True

        yield from (name for name in ("item", "index") if can_read(name))
        around = {*wiring.loops[id], *[id] * in_loop}
        variables: dict[str, None] = {}
        # The nearest first.
        for other in reversed(wiring.order):
            node = self._nodes.get(other)
            if not (node and can_read("steps", other)):
                continue
            if isinstance(node, Set):
                variables |= dict.fromkeys(f"vars.{name}" for name in paced(node.values))
            if node.declared.holds_anything:
                yield f"steps.{other}"
            keys = node.declared.keys_during_a_pass if other in around else node.declared.keys
            for key in keys:
                if key != "results" or (isinstance(node, LoopNode) and node.collect):
                    yield f"steps.{other}.{key}"
            if other in wiring.catching and other != id and other not in around:
                yield from (f"steps.{other}.error.{key}" for key in ("reason", "message"))
        yield from variables

    def _walk_back(
        self, starts: list[str], follows: Callable[[Wire], bool] = lambda _: True
    ) -> Iterator[tuple[str, str]]:
        """The other nodes that lead to these, each with the node through which it does."""
        arriving = defaultdict(list)
        for each in paced(self._spec.wires):
            wire = Wire(each.source, each.port or "ok", each.target, 0)
            if wire.source in self._wiring.ids and follows(wire):
                arriving[wire.target].append(wire.source)
        seen, stack = set(starts), list(starts)
        while stack:
            reached = stack.pop()
            for id in paced(arriving[reached]):
                if id not in seen:
                    seen.add(id)
                    stack.append(id)
                    yield id, reached


def _keys_of(name: str, schema: Json) -> Iterator[str]:
    """The paths that a schema names, as far as they can be written with dots."""
    properties = schema.get("properties") if type(schema) is dict else None
    if type(properties) is dict and name.count(".") < _INPUT_DEPTH:
        for key in paced(sorted(filter(str.isidentifier, properties))):
            yield f"{name}.{key}"
            yield from _keys_of(f"{name}.{key}", properties[key])
