"""PostgreSQL: the schema in `migrations/`, the statements in `sql/`, and a module for each table.

What a walk does is always one statement, outside any transaction, so an engine that stalls holds
no lock. The rarer changes that need several, such as a cancel, use `Store.transaction`.

Most statements are planned once for each connection, and a plan made while a table was tiny must
stay good when it is large. Two idioms in the SQL leave the planner no choice but the index. A read
says `LATERAL (SELECT ... WHERE id = other.id LIMIT 1)`. A write says `id = ANY (ARRAY[other.id])`,
which PostgreSQL can turn into neither a hash join nor a merge join. Lists, whose best plan depends
on their filters, are planned afresh each time.
"""

from collections.abc import Awaitable, Callable
from typing import TypeVar

from engine_service.store.approvals import Approvals
from engine_service.store.audit import Audit
from engine_service.store.commands import Commands
from engine_service.store.commits import Commits
from engine_service.store.connections import Connections
from engine_service.store.database import Database, Session
from engine_service.store.deliveries import Deliveries
from engine_service.store.flows import Flows
from engine_service.store.groups import Groups
from engine_service.store.identities import Identities
from engine_service.store.layouts import Layouts
from engine_service.store.members import Members
from engine_service.store.permits import Permits
from engine_service.store.places import Places
from engine_service.store.records import Origin
from engine_service.store.relocations import Relocations
from engine_service.store.routes import Routes
from engine_service.store.runs import Runs
from engine_service.store.shared_transactions import SharedTransactions
from engine_service.store.sign_ins import SignIns
from engine_service.store.signals import Signals
from engine_service.store.steps import Steps
from engine_service.store.ticks import Ticks
from engine_service.store.tokens import Tokens
from engine_service.store.vault import NO_KEYS, Vault
from engine_service.store.waits import Waits
from engine_service.store.webhooks import Webhooks

T = TypeVar("T")


class Store:
    def __init__(
        self, database: Database, session: Session | None = None, vault: Vault = NO_KEYS
    ) -> None:
        self.database, self._vault = database, vault
        session = session or database
        self.approvals = Approvals(session)
        self.audit = Audit(session)
        self.commands = Commands(session, database.claim, vault)
        self.commits = Commits(session, database.claim)
        self.connections = Connections(session)
        self.deliveries = Deliveries(session)
        self.flows = Flows(session)
        self.groups = Groups(session)
        self.identities = Identities(session)
        self.layouts = Layouts(session)
        self.members = Members(session)
        self.permits = Permits(session, database.claim)
        self.places = Places(session)
        self.relocations = Relocations(session)
        self.routes = Routes(session)
        self.runs = Runs(session)
        self.sign_ins = SignIns(session)
        self.signals = Signals(session)
        self.steps = Steps(session, vault)
        self.ticks = Ticks(session)
        self.tokens = Tokens(session)
        self.waits = Waits(session, database.claim, self.runs)
        self.webhooks = Webhooks(session)
        self._shared = SharedTransactions[Store](self.transaction)

    async def transaction(self, work: Callable[["Store"], Awaitable[T]]) -> T:
        """All that `work` does on the store that it is given, or nothing. It may be run again."""
        return await self.database.transact(
            lambda session: work(Store(self.database, session, self._vault))
        )

    def shared_transaction(
        self, run: Origin, work: Callable[["Store"], Awaitable[T]]
    ) -> Awaitable[T]:
        """The same, for work on one run that may come by the thousand. See `SharedTransactions`."""
        return self._shared.run(run.organisation_id, run.id, work)
