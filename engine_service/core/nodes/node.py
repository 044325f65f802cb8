"""What the walk knows of a node."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from datetime import timedelta

from google.protobuf.message import Message

from engine_service.core.expressions import Scope
from engine_service.core.moves import Move
from engine_service.core.nodes.fields import Field, Fields
from engine_service.core.values import Json


class Node(ABC):
    """A compiled node. A kind's constructor reads its message, and reports what is wrong in it."""

    ports: tuple[str, ...] = ("ok",)

    def __init__(self, spec: Message, fields: Fields) -> None:
        self.id = fields.node_id
        self.kind = fields.kind
        # The rest is filled in with the graph. Targets are reversed, ready to be pushed.
        self.targets: dict[str, list[str]] = {}
        self.arrivals_needed = 1
        self.is_read = False

    @property
    def catches(self) -> bool:
        # A switch may call a case's port `error`, but that is no failure's way out.
        return "error" in self.targets and "error" in type(self).ports

    @abstractmethod
    def visit(self, scope: Scope) -> Move:
        """Gives the same move for the same scope, so a repeated effect is built afresh."""


class LoopNode(Node):
    ports = ("body", "done", "error")

    collect: Field | None = None
    until: Field | None = None
    every: Callable[[Scope], timedelta] | None = None
    # The ids of every node that the `body` port reaches. Filled in with the graph.
    body: frozenset[str] = frozenset()

    @abstractmethod
    def wants_pass(self, scope: Scope, passes: int, items: list[Json]) -> bool:
        """Whether to begin another pass, after this many."""

    @abstractmethod
    def summary(self, passes: int, results: list[Json]) -> dict[str, Json]:
        """What `steps.<id>` holds once the loop is over."""
