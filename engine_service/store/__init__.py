"""PostgreSQL: the schema in `migrations/`, the statements in `sql/`, and a module for each table.

Every statement runs alone, outside any transaction, so an engine that stalls holds no lock.

Plans are cached, and one made while a table was tiny must stay good when it is large. So a table
is only ever reached by `key = ANY (...)` or by a lateral look-up, and never joined directly.
"""

from datetime import timedelta

from engine_service.store.access import Access
from engine_service.store.approvals import Approvals
from engine_service.store.commits import Commits
from engine_service.store.database import Database
from engine_service.store.flows import Flows
from engine_service.store.runs import Runs
from engine_service.store.steps import Steps
from engine_service.store.waits import Waits


class Store:
    def __init__(self, database: Database, claim: timedelta) -> None:
        self.database = database
        self.access = Access(database)
        self.approvals = Approvals(database)
        self.commits = Commits(database, claim)
        self.flows = Flows(database)
        self.runs = Runs(database)
        self.steps = Steps(database)
        self.waits = Waits(database, claim)
