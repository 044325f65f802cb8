"""Finds what the nodes ahead of a run read, and the run will never have."""

import contextlib
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property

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
from engine_service.core.paced import paced
from engine_service.core.pacing import pace
from engine_service.core.steps import Step
from engine_service.core.values import Json
from engine_service.core.walk.relocation.history import History
from engine_service.core.walk.relocation.layout import ranks, reach, successors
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
        self._setters, self._old_setters = _setters_in(self.new), _setters_in(self.old)
        old = paced(self.old.nodes.values())
        self._old_reads = {(node.id, _anywhere(read)) for node in old for read in paced(node.reads)}
        self._reported: set[tuple[str, Read]] = set()

    @cached_property
    def _ranks(self) -> dict[str, int]:
        return ranks(self.new)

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
        if not read.is_guarded and self._is_new(id, read):
            with contextlib.suppress(Fault):
                if follow(self.input, read.reference.path, UNSET) is UNSET:
                    self._report_absent(id, read, "which the run's input lacks", peers)

    def _check_variable(
        self, id: str, read: Read, name: str, before: Prospect, peers: set[str]
    ) -> None:
        setters = self._setters.get(name, set())
        if name in before.vars or setters & before.to_run:
            return
        # The usual case. It spares each read a search through all the nodes that follow it.
        if any(each in peers and self._ranks[each] < self._ranks[id] for each in setters):
            return
        later = set() if read.in_loop else reach(self.new, [id])
        if (setters & peers) - later:
            return
        is_new, old_setters = self._is_new(id, read), self._old_setters.get(name, set())
        # After an earlier move, the old version need not be the one under which a node ran.
        changed = setters if self.has_moved_before and is_new else setters - old_setters
        if passed := sorted((setters & self.behind) | (changed & self.history.ever.keys())):
            self._report_passed(id, read, f"which {quote(passed[0])} would have set", peers)
        elif not read.is_guarded and (is_new or setters != old_setters):
            why = "which the run has not set, and no node ahead of it does"
            self._report_absent(id, read, why, peers)

    def _check_output(
        self, id: str, read: Read, source: str, before: Prospect, peers: set[str]
    ) -> None:
        node, old = self.new.nodes[source], self.old.nodes.get(source)
        step, is_new = self.history.ever.get(source), self._is_new(id, read)
        was_kept = old and old.is_read and not (self.has_moved_before and is_new)
        # What was not kept is an error even with a default, which would hide a value that existed.
        if source in before.steps:
            if is_new and _lacks(before.steps[source], read.reference.field, node, old):
                self._report(id, read, f"which was not kept when {quote(source)} ran", True)
        elif source in self.behind:
            if read.reference.key:
                self._report_passed(id, read, f"and the run is past {quote(source)}", peers)
        elif step and has_output(node, step) and not was_kept:
            self._report(id, read, f"and the output of {quote(source)} was not kept", True)
        elif read.reference.key and is_new and not read.is_guarded:
            why = f"and the run's way does not lead through {quote(source)}"
            self._report_absent(id, read, why, peers)

    def _is_new(self, id: str, read: Read) -> bool:
        return (id, _anywhere(read)) not in self._old_reads

    def _report_passed(self, id: str, read: Read, why: str, peers: set[str]) -> None:
        """A run of the new version would have the value. So the flow must allow for its absence."""
        if not read.is_guarded:
            asked = (each for peer in peers for each in self._reads_of_choice(peer))
            what = read.reference[:2]
            is_allowed_for = any(it.is_guarded and it.reference[:2] == what for it in asked)
            self._report(id, read, f"{why}; give the read a `default`", not is_allowed_for)

    def _report_absent(self, id: str, read: Read, why: str, peers: set[str]) -> None:
        """A run of the new version would lack it too, and a choice may keep such runs away."""
        choices = (self.new.nodes[peer] for peer in peers if self._reads_of_choice(peer))
        avoidable = reach(self.new, (each for node in choices for each in successors(node)))
        self._report(id, read, why, read.is_unguarded and id not in avoidable)

    def _reads_of_choice(self, id: str) -> list[Read]:
        node = self.new.nodes[id]
        return node.reads if isinstance(node, Condition | Switch) else []

    def _report(self, id: str, read: Read, why: str, is_error: bool) -> None:
        self._reported.add((id, read))
        path = clip(".".join([read.reference.name, *read.reference.path]), 200)
        add = self.findings.error if is_error else self.findings.warning
        add(Reason.REASON_VALUE_MISSING, id, read.field, f"it reads `{path}`, {why}")


def _anywhere(read: Read) -> Read:
    """A read is no new one for having moved, as it does when a key in a body is renamed."""
    return read._replace(field="undo." if read.in_undo else "")


def _setters_in(graph: Graph) -> dict[str, set[str]]:
    setters: dict[str, set[str]] = {}
    for node in paced(graph.nodes.values()):
        for name in node.values if isinstance(node, Set) else ():
            setters.setdefault(name, set()).add(node.id)
    return setters


def _lacks(output: Json, key: str | None, node: Node, old: Node | None) -> bool:
    """Whether a finished node's output lacks what the new version would have had it keep."""
    if key not in node.declared.keys or "error" in output:
        return False
    if key == "results" and isinstance(node, Foreach) and isinstance(old, Foreach):
        return bool(node.collect and not old.collect)
    return key in _KEPT_ON_DEMAND and key not in output
