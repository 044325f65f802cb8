"""Finds what the nodes ahead of a run read, and the run will never have."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from msgspec import UNSET

from engine_service.core.expressions.paths import follow
from engine_service.core.faults import Fault, quote
from engine_service.core.findings import Findings
from engine_service.core.graph import Graph
from engine_service.core.nodes.condition import Condition
from engine_service.core.nodes.fields import Read
from engine_service.core.nodes.foreach import Foreach
from engine_service.core.nodes.node import Node
from engine_service.core.nodes.set import Set
from engine_service.core.nodes.switch import Switch
from engine_service.core.pacing import pace
from engine_service.core.steps import Step
from engine_service.core.values import Json
from engine_service.core.walk.relocation.history import History
from engine_service.core.walk.relocation.layout import reach, successors
from ripresa.text import clip
from ripresa.v1.reason_pb2 import Reason

# The keys of an output that are there only if the version that made it read them.
_KEPT_ON_DEMAND = ("body_base64", "failures")


@dataclass(slots=True)
class Prospect:
    """What a strand has, and the nodes that may add to that before some others run."""

    vars: set[str] = field(default_factory=set)
    steps: dict[str, Json] = field(default_factory=dict)
    to_run: set[str] = field(default_factory=set)

    def __or__(self, other: "Prospect") -> "Prospect":
        return Prospect(
            self.vars | other.vars, self.steps | other.steps, self.to_run | other.to_run
        )


def has_output(node: Node, step: Step) -> bool:
    return bool(node.declared.keys or node.declared.holds_anything or step.reason)


@dataclass
class Reads:
    old: Graph
    new: Graph
    input: Json
    history: History
    has_moved_before: bool
    findings: Findings
    # The nodes that the new version has behind the run, and that the run has never been to.
    behind: set[str] = field(default_factory=set)

    def __post_init__(self) -> None:
        self._setters: dict[str, set[str]] = {}
        for node in self.new.nodes.values():
            for name in node.values if isinstance(node, Set) else ():
                self._setters.setdefault(name, set()).add(node.id)
        self._reported: set[tuple[str, Read]] = set()

    def check(self, readers: set[str], before: Prospect) -> None:
        """For nodes that may also run before one another."""
        for id in sorted(readers):
            self.check_node(id, self.new.nodes[id].reads, before, readers)

    def check_node(self, id: str, reads: Iterable[Read], before: Prospect, peers: set[str]) -> None:
        for read in reads:
            pace()
            if (id, read) in self._reported:
                continue
            match read.reference[:2]:
                case "input", str():
                    self._check_input(id, read, peers)
                case "vars", str(name):
                    self._check_variable(id, read, name, before, peers)
                case "steps", key:
                    for source in [key] if key else self.new.nodes:
                        if source not in peers and source not in before.to_run and source != id:
                            self._check_output(id, read, source, before, peers)

    def _check_input(self, id: str, read: Read, peers: set[str]) -> None:
        if read.is_unguarded and self._is_new(id, read):
            try:
                is_missing = follow(self.input, read.reference.path, UNSET) is UNSET
            except Fault:
                return
            if is_missing:
                self._report(id, read, "which the run's input lacks", self._is_sure(id, peers))

    def _check_variable(
        self, id: str, read: Read, name: str, before: Prospect, peers: set[str]
    ) -> None:
        setters = self._setters.get(name, set())
        if name in before.vars or setters & before.to_run:
            return
        later = set() if read.in_loop else reach(self.new, [id])
        if (setters & peers) - later:
            return
        if skipped := sorted(setters & self.behind):
            why = f"which {quote(skipped[0])} sets, and the run is past that node"
            self._report(id, read, why, read.is_unguarded)
        elif read.is_unguarded and (self._is_new(id, read) or not self._was_set_by(name, setters)):
            why = "which the run has not set, and no node ahead of it does"
            self._report(id, read, why, self._is_sure(id, peers))

    def _check_output(
        self, id: str, read: Read, source: str, before: Prospect, peers: set[str]
    ) -> None:
        node, old, is_new = (
            self.new.nodes[source],
            self.old.nodes.get(source),
            self._is_new(id, read),
        )
        step, key = self.history.ever.get(source), read.reference.field
        if source in before.steps:
            output = before.steps[source]
            is_lost = key in _KEPT_ON_DEMAND and key in node.declared.keys and key not in output
            if isinstance(old, Foreach) and isinstance(node, Foreach) and key == "results":
                is_lost = bool(node.collect and not old.collect)
            if is_lost and (is_new or key == "results") and "error" not in output:
                self._report(id, read, f"which was not kept when {quote(source)} ran", True)
        elif source in self.behind:
            if read.reference.key:
                self._report(id, read, f"and the run is past {quote(source)}", read.is_unguarded)
        elif (
            step
            and has_output(node, step)
            # After an earlier move, the old version need not be the one under which it ran.
            and (not (old and old.is_read) or (self.has_moved_before and is_new))
        ):
            # A default would hide that: it would stand in for a value that did exist.
            self._report(id, read, f"and the output of {quote(source)} was not kept", True)
        elif read.is_unguarded and read.reference.key and is_new:
            why = f"and the run's way does not lead through {quote(source)}"
            self._report(id, read, why, self._is_sure(id, peers))

    def _is_new(self, id: str, read: Read) -> bool:
        old = self.old.nodes.get(id)
        return old is None or read not in old.reads

    def _was_set_by(self, name: str, setters: set[str]) -> bool:
        """Whether the old version had the variable from the same nodes, and so was no better."""
        nodes = self.old.nodes.values()
        return setters == {it.id for it in nodes if isinstance(it, Set) and name in it.values}

    def _is_sure(self, id: str, peers: set[str]) -> bool:
        """False behind a choice, which may be there to keep such runs away from the node."""
        nodes = [self.new.nodes[each] for each in peers]
        choices = (node for node in nodes if isinstance(node, Condition | Switch))
        return id not in reach(self.new, (each for node in choices for each in successors(node)))

    def _report(self, id: str, read: Read, why: str, is_error: bool) -> None:
        self._reported.add((id, read))
        path = clip(".".join([read.reference.name, *read.reference.path]), 200)
        add = self.findings.error if is_error else self.findings.warning
        add(Reason.REASON_VALUE_MISSING, id, read.field, f"it reads `{path}`, {why}")
