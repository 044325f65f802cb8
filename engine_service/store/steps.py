"""The step log."""

import contextlib
from operator import attrgetter

import msgspec

from engine_service.core import steps
from engine_service.core.faults import Fault
from engine_service.core.limits import MIB
from engine_service.core.steps import Step
from engine_service.core.walk import stored
from engine_service.store.database import Session
from engine_service.store.grouping import Blob, GroupedLookup
from engine_service.store.runs import no_run
from engine_service.store.sealing import opened
from engine_service.store.statements import statements
from engine_service.store.vault import Vault

_SQL = statements("steps")
# With the one step that may go over it, a page stays under the 4 MiB that gRPC clients accept.
_PAGE_BYTES = 1 * MIB
# A row is read whole, even for one of its steps.
_STEPS_IN_A_ROW = 500
# A position from which a page is empty, and tells only of the run as a whole.
PAST_ALL_STEPS = 2**31 - 1
_POSITION = attrgetter("position")


class StepRow(msgspec.Struct):
    last_position: int
    steps: Blob


class Page(msgspec.Struct):
    steps: list[Step]
    has_more: bool
    run_has_ended: bool
    # Of the whole run, and not only of this page: its open steps, and how many steps it has.
    open: list[Step]
    total: int


def into_rows(ended: list[Step]) -> list[StepRow]:
    """Packs steps that follow one another together. One that is still open leaves a gap."""
    ended, rows, first = sorted(ended, key=_POSITION), [], 0
    if ended and ended[-1].position - ended[0].position < len(ended) <= _STEPS_IN_A_ROW:
        return [StepRow(ended[-1].position, Blob(steps.pack(ended)))]
    for past, step in enumerate(ended, 1):
        is_last = past == len(ended) or ended[past].position > step.position + 1
        if is_last or past - first == _STEPS_IN_A_ROW:
            rows.append(StepRow(step.position, Blob(steps.pack(ended[first:past]))))
            first = past
    return rows


class Steps:
    def __init__(self, session: Session, vault: Vault) -> None:
        self._vault = vault
        self._pages = GroupedLookup(session, _SQL["page"], bytes=_PAGE_BYTES)

    async def page(self, run_id: str, organisation_id: int, position: int, count: int) -> Page:
        """Up to `count` steps from `position` on."""
        which = {"run_id": run_id, "organisation_id": organisation_id}
        read = await self._pages.read_sized({**which, "position": position, "count": count + 1})
        if read is None:
            raise no_run(run_id)
        found = [step for packed in read.packed_steps for step in steps.unpack(packed)]
        # Open steps beyond the rows that were read belong to a later page.
        horizon = found[-1].position if read.has_more else float("inf")
        open_steps = []
        if read.continuation is not None:
            # The history of a run whose continuation is damaged is worth reading all the more.
            with contextlib.suppress(Fault):
                state = stored.parse(opened(self._vault, run_id, read.continuation))
                open_steps = sorted(steps.open_steps(state), key=_POSITION)
        total = max([read.last_position, *map(_POSITION, open_steps)]) + 1
        found += open_steps
        found = [step for step in found if position <= step.position <= horizon]
        found.sort(key=_POSITION)

        page: list[Step] = []
        size = 0
        for step in found[:count]:
            size += step.size
            if page and size > _PAGE_BYTES:
                break
            page.append(step)
        has_more = read.has_more or len(page) < len(found)
        return Page(page, has_more, read.run_has_ended, open_steps, total)
