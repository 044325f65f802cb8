"""What must happen to each flow, and making it happen."""

from dataclasses import dataclass
from typing import Literal

from ripresa import Client, Conflict, NotFound
from ripresa.v1.graph_pb2 import Graph
from ripresa_cli.applying.catalogue import Catalogue

Action = Literal["create", "update", "delete", "keep"]


@dataclass
class Change:
    name: str
    # The engine's newest, or 0. Once the change is made, what it has become.
    version: int
    before: Graph | None
    after: Graph | None
    is_made: bool = False

    @property
    def action(self) -> Action:
        if self.before is None or self.after is None:
            return "delete" if self.before else "create"
        return "keep" if self.before == self.after else "update"

    def make(self, client: Client) -> None:
        """Raises `Conflict` if the flow has changed since it was looked at."""
        try:
            if self.after:
                self.version = client.save_flow(self.after, expected_version=self.version).version
            else:
                client.delete_flow(self.name, expected_version=self.version)
        except NotFound:
            if self.after:
                raise
        except Conflict:
            # This very graph may be there: from a second job, or a try whose answer was lost.
            newest = Catalogue(client, {}).saved(self.name)
            if not (newest and newest.graph == self.after):
                raise
            self.version = newest.version
        self.is_made = True


def plan(catalogue: Catalogue, unwanted: list[str]) -> list[Change]:
    """In an order that can stop anywhere and leave no flow without its sub-flows."""
    changes = []
    saves, deletes = map(catalogue.callees_first, (list(catalogue.files), unwanted))
    for name in [*saves, *reversed(deletes)]:
        if flow := catalogue.saved(name):
            changes.append(Change(name, flow.version, flow.graph, catalogue.files.get(name)))
        elif name in catalogue.files:
            changes.append(Change(name, 0, None, catalogue.files[name]))
    return changes
