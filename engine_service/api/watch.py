"""`WatchRun`: a run's changes, as they are committed."""

from collections.abc import AsyncIterator

from engine_service.capacity.memory import give_back
from engine_service.capacity.turns import take_turn
from engine_service.messages.runs import describe_run
from engine_service.messages.steps import STEP_SECONDS, describe_step
from engine_service.runtime.services import Services
from engine_service.runtime.watching.watchers import ANY, ENDED
from engine_service.store.tokens import Caller
from ripresa.text import clip
from ripresa.v1.run_pb2 import Run, Step
from ripresa.v1.run_service_pb2 import WatchRunResponse

_PAGE = 500


async def watch(services: Services, caller: Caller, run_id: str) -> AsyncIterator[WatchRunResponse]:
    reader, last = _Reader(services, caller, run_id), Run()
    while True:
        with services.watchers.expecting(run_id, ANY) as news:
            # The run first: if it has ended, the steps read next are all there will be.
            record = await services.store.runs.get(run_id, caller.organisation_id)
            run, has_ended = describe_run(record), record.state in ENDED
            del record  # Its output may be large.
            brief = Run()  # Small enough to share a message with a page of steps.
            brief.CopyFrom(run)
            brief.ClearField("output_json")
            if run.HasField("failure"):
                brief.failure.message = clip(run.failure.message, 1_000)
            async for steps in reader.changes():
                last = brief
                yield WatchRunResponse(run=brief, steps=steps)
                steps.clear()
                if not has_ended:
                    give_back()
            if run != last or has_ended:
                last = run
                yield WatchRunResponse(run=run)
            if has_ended:
                return
            give_back()
            await news


class _Reader:
    """Reads each step once, and again only while it is open."""

    def __init__(self, services: Services, caller: Caller, run_id: str) -> None:
        self._steps = services.store.steps
        self._caller = caller
        self._run_id = run_id
        self._position = 0
        self._open: dict[int, Step] = {}

    async def changes(self) -> AsyncIterator[list[Step]]:
        for position, before in list(self._open.items()):
            steps, _ = await self._read(position, 1)
            if steps != [before]:
                yield steps
        has_more = True
        while has_more:
            steps, has_more = await self._read(self._position, _PAGE)
            if steps:
                self._position = steps[-1].position + 1
                yield steps

    async def _read(self, position: int, count: int) -> tuple[list[Step], bool]:
        caller = self._caller
        page = await self._steps.page(self._run_id, caller.organisation_id, position, count)
        await take_turn(len(page.steps) * STEP_SECONDS)
        steps = [
            describe_step(each, caller.language, run_has_ended=page.run_has_ended)
            for each in page.steps
        ]
        for step in steps:
            self._open.pop(step.position, None)
            if not step.HasField("elapsed"):
                self._open[step.position] = step
        return steps, page.has_more
