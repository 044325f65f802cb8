"""The step log."""

import contextlib
from operator import attrgetter

import msgspec

from engine_service.core import steps, stored
from engine_service.core.faults import Fault
from engine_service.core.limits import MIB
from engine_service.core.steps import Step
from engine_service.store.database import Session
from engine_service.store.grouping import Blob, GroupedLookup
from engine_service.store.runs import no_run
from engine_service.store.statements import statements

_SQL = statements("steps")
# With the one step that may go over it, a page stays under the 4 MiB that gRPC clients accept.
_PAGE_BYTES = 1 * MIB
_POSITION = attrgetter("position")


class StepRow(msgspec.Struct):
    last_position: int
    steps: Blob


class Page(msgspec.Struct):
    steps: list[Step]
    has_more: bool
    run_has_ended: bool


def into_rows(ended: list[Step]) -> list[StepRow]:
    """Packs steps that follow one another together. A loop's step ends late, and leaves a gap."""
    if not ended:
        return []
    ended = sorted(ended, key=_POSITION)
    if ended[-1].position - ended[0].position < len(ended):
        return [StepRow(ended[-1].position, Blob(steps.pack(ended)))]
    gap = next(at for at in range(1, len(ended)) if ended[at].position > ended[at - 1].position + 1)
    return into_rows(ended[:gap]) + into_rows(ended[gap:])


class Steps:
    def __init__(self, session: Session) -> None:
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
        if read.continuation is not None:
            # The history of a run whose continuation is damaged is worth reading all the more.
            with contextlib.suppress(Fault):
                found += steps.open_steps(stored.parse(read.continuation))
        found = [step for step in found if position <= step.position <= horizon]
        found.sort(key=_POSITION)

        page: list[Step] = []
        size = 0
        for step in found[:count]:
            size += step.size
            if page and size > _PAGE_BYTES:
                break
            page.append(step)
        return Page(page, read.has_more or len(page) < len(found), read.run_has_ended)
