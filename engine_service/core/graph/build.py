"""Builds the nodes, then has its neighbours here check how they fit together."""

from dataclasses import dataclass

from engine_service.core.faults import Fault, quote
from engine_service.core.findings import Findings, InvalidGraph
from engine_service.core.graph.keys import check_input_keys, check_step_keys
from engine_service.core.graph.losers import check_losers
from engine_service.core.graph.order import Order
from engine_service.core.graph.own_limits import OwnLimits
from engine_service.core.graph.references import check_references
from engine_service.core.graph.sharing import Variables
from engine_service.core.graph.sight import Sight
from engine_service.core.graph.size import check_size
from engine_service.core.graph.ties import Ties
from engine_service.core.graph.undos import add_undo, holds_on_failure
from engine_service.core.graph.visits import count_visits
from engine_service.core.graph.warnings import check_visits, warn
from engine_service.core.graph.wiring import Wiring
from engine_service.core.limits import Limits
from engine_service.core.nodes import KINDS
from engine_service.core.nodes.fields import Fields
from engine_service.core.nodes.names import check_identifier
from engine_service.core.nodes.node import LoopNode, Node
from engine_service.core.nodes.routes import warn_of_unread_signals
from engine_service.core.nodes.set import Set
from engine_service.core.nodes.trigger import Trigger
from engine_service.core.paced import paced
from engine_service.core.pacing import pace
from engine_service.core.values import read_flow_name
from ripresa.v1 import graph_pb2
from ripresa.v1.reason_pb2 import Reason


@dataclass(frozen=True, slots=True)
class Graph:
    name: str
    nodes: dict[str, Node]
    trigger: Trigger
    own_limits: OwnLimits
    # Whether a run that fails keeps its undos for an operator, instead of running them.
    holds_on_failure: bool
    # The fields that its `input_schema` requires at the top.
    required_input: tuple[str, ...] = ()
    # Whether any expression reads `run`.
    reads_run: bool = True
    # Whether a run's state may hold a sensitive node's output, or the request of a sensitive undo.
    keeps_secrets: bool = False

    def bounds(self, installation: Limits) -> Limits:
        """A run's limits: the flow's own, or else the installation's, and never above its caps."""
        return self.own_limits.under(installation)


def compile_graph(spec: graph_pb2.Graph, *, is_stored: bool = False) -> Graph:
    """Raises `InvalidGraph`, with every finding, unless the graph can run."""
    graph, findings, _ = examine(spec, is_stored=is_stored)
    if graph is None:
        raise InvalidGraph(findings)
    return graph


def examine(
    spec: graph_pb2.Graph, *, is_stored: bool = False
) -> tuple[Graph | None, Findings, Ties]:
    """The graph if it can run, its findings, and what remains to be checked outside it."""
    findings = Findings(is_stored=is_stored)
    data = spec.SerializeToString()
    pace()
    check_size(spec, data, findings)
    if findings:
        return None, findings, Ties.of(spec.name, {}, {})
    try:
        read_flow_name(spec.name or "inline")
    except Fault as fault:
        findings.error(fault.reason, "", "name", fault.message)
    _check_known_fields(spec, len(data), findings)

    own_limits = OwnLimits.read(spec.limits, findings)
    # A graph is judged alike everywhere, so as if no setting had been changed.
    bounds = own_limits.under(Limits())
    nodes, fields = build_nodes(spec, bounds, findings)
    reads = {id: each.reads for id, each in fields.items()}
    holds = holds_on_failure(spec, nodes, findings)
    ties = Ties.of(spec.name, nodes, fields)
    triggers = [node for node in nodes.values() if isinstance(node, Trigger)]
    if not triggers:
        findings.error(Reason.REASON_TRIGGER_MISSING, "", "nodes", "a graph needs a trigger")
    if not spec.name and any(node.trigger.key for node in spec.nodes):
        message = "a key is unique within a flow, so a graph with one needs a name"
        findings.error(Reason.REASON_FIELD_MISSING, "", "name", message)
    for extra in triggers[1:]:
        message = f"the graph already starts at `{triggers[0].id}`"
        findings.error(Reason.REASON_TRIGGER_MULTIPLE, extra.id, "trigger", message)
    wiring = Wiring(spec, nodes, [trigger.id for trigger in triggers], findings)
    order, sight = Order(wiring), Sight(wiring)
    variables = Variables(wiring, order, sight)
    check_references(reads, wiring, order, sight, findings)
    if not is_stored:
        variables.check(reads, findings)
        check_step_keys(reads, wiring, findings)
        for trigger in triggers:
            check_input_keys(reads, fields[trigger.id].schema_read, findings)
    if findings.errors:
        return None, findings, ties
    visits = count_visits(wiring)
    if not is_stored:
        warn(reads, wiring, order, findings)
        warn_of_unread_signals(fields[triggers[0].id], fields.values())
        check_visits(visits, wiring, bounds, findings)
        check_losers(reads, variables.setters, wiring, sight, findings)
    if any(node.sensitive or (node.undo and node.undo.sensitive) for node in nodes.values()):
        # These repeat values of their own accord, and a value may have come from that node.
        for node in nodes.values():
            if isinstance(node, Set | LoopNode):
                node.shown_bytes = 0
    required = fields[triggers[0].id].schema_read.get("required", ())
    reads_run = any(read.reference.name == "run" for each in reads.values() for read in each)
    keeps_secrets = any(
        (node.sensitive and node.is_read) or (node.undo and node.undo.sensitive)
        for node in nodes.values()
    )
    graph = Graph(
        spec.name, nodes, triggers[0], own_limits, holds, tuple(required), reads_run, keeps_secrets
    )
    return graph, findings, ties


def _check_known_fields(spec: graph_pb2.Graph, size: int, findings: Findings) -> None:
    """A field from a newer client must not be dropped: it might be a safeguard."""
    known = graph_pb2.Graph()
    known.CopyFrom(spec)
    pace()
    known.DiscardUnknownFields()
    pace()
    if known.ByteSize() != size:
        pairs = paced(zip(spec.nodes, known.nodes, strict=True))
        node_ids = [node.id for node, trimmed in pairs if node.ByteSize() != trimmed.ByteSize()]
        for node_id in node_ids or [""]:
            message = "it holds a field that this engine does not know; is the client newer?"
            findings.error(Reason.REASON_FIELD_UNKNOWN, node_id, "nodes", message)


def build_nodes(
    spec: graph_pb2.Graph, bounds: Limits, findings: Findings
) -> tuple[dict[str, Node], dict[str, Fields]]:
    nodes: dict[str, Node] = {}
    read: dict[str, Fields] = {}
    for index, node in enumerate(spec.nodes):
        pace()
        try:
            check_identifier(node.id)
        except Fault as fault:
            findings.error(fault.reason, node.id, f"nodes[{index}].id", fault.message)
        if node.id in nodes:
            message = f"an earlier node is called {quote(node.id)} too"
            findings.error(Reason.REASON_NODE_DUPLICATE, node.id, f"nodes[{index}].id", message)
        kind = node.WhichOneof("kind")
        if kind is None:
            message = f"a node needs a kind, one of: {', '.join(KINDS)}"
            findings.error(Reason.REASON_FIELD_MISSING, node.id, f"nodes[{index}]", message)
            continue
        fields = Fields(node.id, kind, findings, node.ByteSize(), bounds)
        pace()
        compiled = KINDS[kind](getattr(node, kind), fields)
        if node.HasField("undo"):
            add_undo(compiled, node.undo, fields, findings)
        nodes.setdefault(node.id, compiled)
        read.setdefault(node.id, fields)
    return nodes, read
