"""What the walk knows of a node."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection
from datetime import timedelta

from google.protobuf.message import Message

from engine_service.core.expressions import Scope
from engine_service.core.faults import Fault
from engine_service.core.instructions import Instruction, Leave
from engine_service.core.needs import Reply, Silence, Verdict
from engine_service.core.nodes.field import Field
from engine_service.core.nodes.fields import Fields
from engine_service.core.values import Json
from ripresa.kinds import KINDS
from ripresa.v1.reason_pb2 import Reason

# A `set` or `log` step repeats its values only up to this size. They are in the run's state or
# the step's message anyway, and a loop would otherwise copy them into the log on every pass.
ECHO_BYTES = 4096


class Node(ABC):
    """A compiled node. A kind's constructor reads its message, and reports what is wrong in it."""

    sensitive = False
    # An output over this size is left out of the node's step.
    shown_bytes: float = math.inf
    # What takes its work back: an effect or a `subflow` with the same id.
    undo: "Node | None" = None
    # Whether it stands for an undo that a run has kept, and is no node of the graph.
    is_undo = False
    # If so, the undo cannot be rendered while the node's outcome is unknown.
    undo_reads_output = False
    # The names under `vars` and `steps` that it and its undo read. `None` if it may be any.
    reads_vars: frozenset[str] | None = frozenset()
    reads_steps: frozenset[str] | None = frozenset()

    def __init__(self, spec: Message, fields: Fields) -> None:
        self.id = fields.node_id
        self.kind = fields.kind
        self.declared = KINDS[self.kind]
        self.ports: Collection[str] = self.declared.ports
        # The rest is filled in with the graph. Targets are reversed, ready to be pushed.
        self.targets: dict[str, list[str]] = {}
        self.arrivals_needed = 1
        # The id of the innermost loop or `parallel` around it, if there is one.
        self.loop = ""
        self.is_read = False
        # All that its expressions read, and its undo's.
        self.reads = fields.reads
        # The keys of `steps.<id>` that expressions name.
        self.read_fields: set[str] = set()

    @property
    def catches(self) -> bool:
        # A switch may call a case's port `error`, but that is no failure's way out.
        return "error" in self.targets and "error" in self.declared.ports

    @abstractmethod
    def visit(self, scope: Scope) -> Instruction:
        """The same scope gives the same instruction, so a repeated effect is built afresh."""

    def visit_again(self, scope: Scope) -> Instruction:
        """For a visit that is under way. What it began with is not judged again."""
        return self.visit(scope)

    def conclude(self, answer: Reply | Verdict | Silence) -> Leave:
        """Where the answer to a wait leads."""
        assert isinstance(answer, Reply)
        return Leave("ok", answer.output, answer.facts, answer.variant)

    def discreet(self, fault: Fault) -> Fault:
        """The fault as it may be logged."""
        return fault


class LoopNode(Node):
    """A node with a closed body that it walks in passes. A `parallel`'s passes are its branches."""

    collect: Field | None = None
    until: Field | None = None
    every: Callable[[Scope], timedelta] | None = None
    # How many passes may be live at once.
    concurrency = 1
    # Whether each pass is a strand of its own, with its own variables and steps.
    forks = False
    # How many passes may fail.
    tolerate = 0
    # How many passes must succeed for it to be done. 0 means all.
    need = 0
    # How many passes it makes unless something stops it, where the graph alone says.
    fixed_passes: int | None = None

    def __init__(self, spec: Message, fields: Fields) -> None:
        super().__init__(spec, fields)
        self.body_port = self.declared.body_port
        # These are filled in with the graph. First, the ids of every node in its body.
        self.body: frozenset[str] = frozenset()
        # The first node of each of a `parallel`'s branches, in the order of their wires.
        self.branches: list[str] = []
        # The visits that each pass must make for the run to succeed. 0 if it may end early.
        self.least_visits = 0

    @staticmethod
    def check_passes(passes: int, fields: Fields, name: str) -> None:
        if passes > fields.bounds.passes:
            remedy = fields.bounds.how_to_allow_passes(passes)
            message = f"a loop fails after {fields.bounds.passes:,} passes. {remedy}"
            fields.warning(name, Reason.REASON_ITERATION_LIMIT, message)

    @abstractmethod
    def wants_pass(self, scope: Scope, passes: int, items: list[Json]) -> bool:
        """Whether to begin another pass, after this many."""

    @abstractmethod
    def summary(self, passes: int, results: list[Json], failures: list[Json]) -> dict[str, Json]:
        """What `steps.<id>` holds once the loop is over."""
