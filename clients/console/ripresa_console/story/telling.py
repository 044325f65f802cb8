"""Puts together the part of a run's page that changes with the run."""

from datetime import timedelta
from typing import NamedTuple

from markupsafe import Markup

from ripresa import Run, Step
from ripresa.drawing.outline import Box, outline
from ripresa.drawing.svg import as_svg
from ripresa.v1.run_service_pb2 import GetRunRequest
from ripresa_console.page import Page
from ripresa_console.story import excerpt
from ripresa_console.story.passes import PassNames, place_of
from ripresa_console.story.path import mark_of, path_of
from ripresa_console.story.standing import late_by, retry_mark, why_no_retry
from ripresa_console.story.timeline import timeline


class Glance(NamedTuple):
    """Cheap to read, and differs whenever the page would."""

    run: Run
    late_by: timedelta | None
    open_steps: list[Step]
    total: int


async def read_run(page: Page) -> tuple[Run, list[Box]]:
    request = GetRunRequest(run_id=page.request.match_info["id"], include_graph=True)
    found = await page.client.call(request)
    return Run(found.run), outline(found.graph)


async def glance_at(page: Page, run: Run) -> Glance:
    return Glance(run, late_by(run), *await excerpt.read_open(page.client, run.id))


async def tell(page: Page, boxes: list[Box], glance: Glance) -> str:
    run, open_steps = glance.run, {step.position: step for step in glance.open_steps}
    read = await excerpt.read_excerpt(page.client, run.id, glance.total, page.number("from"))
    known = [step for _, step in sorted((open_steps | read).items())]
    # The other open steps are waits, which have a table of their own.
    listed = [step for step in known if step.position in read or step.progress]
    by_id = {box.id: box for box in boxes}
    names, path = PassNames(by_id, known), path_of(run, boxes, known, glance.total)
    errors = {(each.node_id, place_of(each)): each.last_error for each in run.waits}
    waits = [
        (step, names.all(place), errors.get((step.node_id, place), ""))
        for step in (() if run.end_time else glance.open_steps)
        if (step.node_id, place := place_of(step)) in errors or not step.progress
    ]
    return page.write(
        "run_live",
        run=run,
        boxes=by_id,
        late_by=glance.late_by,
        retry_mark=retry_mark(run),
        why_no_retry=await why_no_retry(page.client, run, known),
        waits=waits,
        loops=[step for step in path.steps.values() if step.progress and step.elapsed is None],
        timeline=list(timeline(listed, glance.total, names)),
        picture=Markup("\n".join(as_svg(boxes, path.marks, path.ports))),
        path=path,
        names=names,
        mark_of=mark_of,
        window=excerpt.WINDOW,
    )
