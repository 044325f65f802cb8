"""What must happen to each flow, and making it happen."""

from dataclasses import dataclass
from typing import Literal

from ripresa import Client, Conflict, NotFound
from ripresa.v1.graph_pb2 import Graph
from ripresa_cli.applying.versions import FlowVersions

Action = Literal["create", "update", "delete", "keep"]


@dataclass
class Change:
    name: str
    # The newest saved version, or 0 if there is none. `make` updates it.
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
            # No conflict if this graph was saved, by another job or a try whose answer was lost.
            newest = FlowVersions(client, {}).saved(self.name)
            if not (newest and newest.graph == self.after):
                raise
            self.version = newest.version
        self.is_made = True


def plan(versions: FlowVersions, unwanted: list[str]) -> list[Change]:
    """In an order that can stop anywhere and leave no flow without its sub-flows."""
    changes = []
    saves, deletes = map(versions.callees_first, (list(versions.files), unwanted))
    for name in [*saves, *reversed(deletes)]:
        if flow := versions.saved(name):
            changes.append(Change(name, flow.version, flow.graph, versions.files.get(name)))
        elif name in versions.files:
            changes.append(Change(name, 0, None, versions.files[name]))
    return changes
