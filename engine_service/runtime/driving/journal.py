"""What a run has done since its last commit. All of it lands together, or none of it."""

from collections.abc import Awaitable, Callable

from msgspec import Struct

from engine_service.core.steps import Step
from engine_service.core.walk.prefixes import Part
from engine_service.core.walk.stored import Snapshot
from engine_service.store import Store
from engine_service.store.approvals import ApprovalRecord
from engine_service.store.commands import NewCommand
from engine_service.store.commits import Commit

StoreAction = Callable[[Store], Awaitable[object]]


class Journal(Struct):
    steps: list[Step] = []
    # The ids of the signals that it has taken.
    signals: list[int] = []
    approvals: list[ApprovalRecord] = []
    # The first commits of its children.
    children: list[Commit] = []
    parts: list[Part] = []
    dropped_prefixes: list[int] = []
    commands: list[NewCommand] = []
    dropped_commands: list[str] = []
    # Rarer changes, such as withdrawing an approval. They make the commit a transaction.
    actions: list[StoreAction] = []

    def drop_commands(self, ids: set[str]) -> None:
        self.commands = [command for command in self.commands if command.id not in ids]
        self.dropped_commands += ids

    def add_parts(self, snapshot: Snapshot) -> None:
        self.parts += snapshot.new_parts
        if dropped := snapshot.dropped_prefixes:
            # One statement cannot both add a row and remove it.
            self.parts = [part for part in self.parts if part.number not in dropped]
            self.dropped_prefixes += dropped
