"""`WatchRun`: a run's changes, as they are committed."""

from collections.abc import AsyncIterator
from functools import partial

from engine_service.capacity.memory import give_back
from engine_service.capacity.slices import take_slice
from engine_service.core.steps import Step as StepRecord
from engine_service.messages.runs import describe_run
from engine_service.messages.steps import STEP_SECONDS, describe_step
from engine_service.runtime.services import Services
from engine_service.runtime.watching.watchers import ANY, ENDED
from engine_service.store.steps import PAST_ALL_STEPS, Page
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
            run.ClearField("due_time")  # It moves with every renewal, which is no news.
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
    """Reads each step once, and again only if it was open and has changed."""

    def __init__(self, services: Services, caller: Caller, run_id: str) -> None:
        self._read = partial(services.store.steps.page, run_id, caller.organisation_id)
        self._language = caller.language
        # Every step before this has been sent.
        self._position = 0
        # The steps that were open, as they were last sent.
        self._open: dict[int, StepRecord] = {}

    async def changes(self) -> AsyncIterator[list[Step]]:
        if self._open:
            page = await self._read(PAST_ALL_STEPS, 1)
            still_open = {step.position: step for step in page.open if step.position in self._open}
            ended = sorted(self._open.keys() - still_open.keys())
            # Once the run has ended, an open step says that it never will.
            if changed := [
                step
                for position, step in still_open.items()
                if step != self._open[position] or page.run_has_ended
            ]:
                yield await self._describe(changed, page)
            while ended:
                page = await self._read(ended[0], min(ended[-1] - ended[0] + 1, _PAGE))
                yield await self._describe([s for s in page.steps if s.position in ended], page)
                last = page.steps[-1].position if page.steps else ended[-1]
                ended = [position for position in ended if position > last]
        has_more = True
        while has_more:
            page = await self._read(self._position, _PAGE)
            has_more = page.has_more
            if page.steps:
                self._position = page.steps[-1].position + 1
                yield await self._describe(page.steps, page)

    async def _describe(self, steps: list[StepRecord], page: Page) -> list[Step]:
        await take_slice(len(steps) * STEP_SECONDS)
        for step in steps:
            self._open.pop(step.position, None)
            if step.end is None:
                self._open[step.position] = step
        return [describe_step(s, self._language, run_has_ended=page.run_has_ended) for s in steps]
