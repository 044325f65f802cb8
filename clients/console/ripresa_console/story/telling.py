"""Puts together the part of a run's page that changes with the run."""

from datetime import timedelta
from typing import Any, NamedTuple

from ripresa import Run, Step, Waiting
from ripresa.drawing.outline import Box, outline
from ripresa.v1.run_service_pb2 import GetRunRequest
from ripresa_console.editor.viewing import scene_for
from ripresa_console.page import Page
from ripresa_console.story import excerpt
from ripresa_console.story.passes import PassName, PassNames, place_of
from ripresa_console.story.path import mark_of, path_of
from ripresa_console.story.standing import late_by, retry_mark, why_no_retry
from ripresa_console.story.timeline import timeline


class Glance(NamedTuple):
    """Cheap to read, and differs whenever the page would."""

    run: Run
    late_by: timedelta | None
    open_steps: list[Step]
    total: int


class Drawing(NamedTuple):
    """Of the run's graph, which changes only when the run is moved."""

    boxes: list[Box]
    scene: dict[str, Any]


async def read_run(page: Page) -> tuple[Run, Drawing]:
    request = GetRunRequest(run_id=page.request.match_info["id"], include_graph=True)
    found = await page.client.call(request)
    scene = await scene_for(page, found.graph, found.run.version)
    return Run(found.run), Drawing(outline(found.graph), scene)


async def glance_at(page: Page, run: Run) -> Glance:
    return Glance(run, late_by(run), *await excerpt.read_open(page.client, run.id))


async def tell(page: Page, drawing: Drawing, glance: Glance) -> str:
    boxes, scene = drawing
    run, open_steps = glance.run, {step.position: step for step in glance.open_steps}
    read = await excerpt.read_excerpt(page.client, run.id, glance.total, page.number("from"))
    known = [step for _, step in sorted((open_steps | read).items())]
    # The other open steps are waits, which have a table of their own.
    listed = [step for step in known if step.position in read or step.progress]
    by_id = {box.id: box for box in boxes}
    names, path = PassNames(by_id, known), path_of(run, boxes, known, glance.total)
    return page.write(
        "run_live",
        run=run,
        boxes=by_id,
        late_by=glance.late_by,
        retry_mark=retry_mark(run),
        why_no_retry=await why_no_retry(page.client, run, known),
        waits=_waits(glance, names),
        loops=[step for step in path.steps.values() if step.progress and step.elapsed is None],
        timeline=list(timeline(listed, glance.total, names)),
        scene=scene,
        path=path,
        names=names,
        mark_of=mark_of,
        window=excerpt.WINDOW,
    )


def _waits(glance: Glance, names: PassNames) -> list[tuple[Step, list[PassName], Waiting | None]]:
    """Each open step that waits, where it stands, and what else is known of its wait."""
    if glance.run.end_time:
        return []
    known = {(each.node_id, place_of(each)): each for each in glance.run.waits}
    waits = []
    for step in glance.open_steps:
        place = place_of(step)
        # A wait names its passes only where several can be under way at once.
        wait = known.get((step.node_id, place)) or known.get((step.node_id, ()))
        # A loop's step is open all along, but waits only when it pauses between two passes.
        if wait or not step.progress:
            waits.append((step, names.all(place), wait))
    return waits
