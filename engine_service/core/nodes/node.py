"""What the walk knows of a node."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection
from datetime import timedelta

from google.protobuf.message import Message

from engine_service.core.expressions import Scope
from engine_service.core.faults import Fault
from engine_service.core.limits import Limits
from engine_service.core.moves import Leave, Move
from engine_service.core.needs import Reply, Silence, Verdict
from engine_service.core.nodes.field import Field
from engine_service.core.nodes.fields import Fields
from engine_service.core.values import Json
from ripresa.v1.reason_pb2 import Reason

# A `set` or `log` step repeats its values only up to this size. They are in the run's state or
# the step's message anyway, and a loop would otherwise copy them into the log on every pass.
ECHO_BYTES = 4096


class Node(ABC):
    """A compiled node. A kind's constructor reads its message, and reports what is wrong in it."""

    ports: Collection[str] = ("ok",)
    sensitive = False
    # An output over this size is left out of the node's step.
    shown_bytes: float = math.inf

    def __init__(self, spec: Message, fields: Fields) -> None:
        self.id = fields.node_id
        self.kind = fields.kind
        # The rest is filled in with the graph. Targets are reversed, ready to be pushed.
        self.targets: dict[str, list[str]] = {}
        self.arrivals_needed = 1
        # The id of the innermost loop around it, if there is one.
        self.loop = ""
        self.is_read = False
        # The keys of `steps.<id>` that expressions name.
        self.read_fields: set[str] = set()

    @property
    def catches(self) -> bool:
        # A switch may call a case's port `error`, but that is no failure's way out.
        return "error" in self.targets and "error" in type(self).ports

    @abstractmethod
    def visit(self, scope: Scope) -> Move:
        """Gives the same move for the same scope, so a repeated effect is built afresh."""

    def visit_again(self, scope: Scope) -> Move:
        """The move of a visit that is under way. What it began with is not judged again."""
        return self.visit(scope)

    def conclude(self, answer: Reply | Verdict | Silence) -> Leave:
        """Where the answer to a wait leads."""
        assert isinstance(answer, Reply)
        return Leave("ok", answer.output, answer.facts, answer.variant)

    def discreet(self, fault: Fault) -> Fault:
        """The fault as it may be logged."""
        return fault


class LoopNode(Node):
    ports = ("body", "done", "error")

    collect: Field | None = None
    until: Field | None = None
    every: Callable[[Scope], timedelta] | None = None
    # The ids of every node that the `body` port reaches. Filled in with the graph.
    body: frozenset[str] = frozenset()
    # How many passes it makes unless something stops it, where the graph alone says.
    fixed_passes: int | None = None

    @staticmethod
    def check_passes(passes: int, fields: Fields, name: str) -> None:
        if passes > (usual := Limits().passes):
            message = f"a loop fails after {usual} passes, unless the engine's limit is raised"
            fields.warning(name, Reason.REASON_ITERATION_LIMIT, message)

    @abstractmethod
    def wants_pass(self, scope: Scope, passes: int, items: list[Json]) -> bool:
        """Whether to begin another pass, after this many."""

    @abstractmethod
    def summary(self, passes: int, results: list[Json]) -> dict[str, Json]:
        """What `steps.<id>` holds once the loop is over."""
