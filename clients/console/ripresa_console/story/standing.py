"""What a run's state does not say: whether it is late, and whether a retry could help."""

from contextlib import suppress
from datetime import UTC, datetime, timedelta

import ripresa
from ripresa import Run, Step
from ripresa_console.story.excerpt import read_newest

# A healthy worker wakes a run within a second or so.
_GRACE = timedelta(seconds=5)
# These follow from what the run already holds, which a retry does not change.
_FAILS_AGAIN = {
    "approval_rejected",
    "ended_with_failure",
    "expression_failed",
    "field_invalid",
    "iteration_limit",
    "value_missing",
    "visit_limit",
}


def late_by(run: Run) -> timedelta | None:
    if not run.due_time or (late := datetime.now(UTC) - run.due_time) < _GRACE:
        return None
    unit = timedelta(minutes=1) if late > timedelta(minutes=1) else timedelta(seconds=1)
    return late // unit * unit


async def why_no_retry(client: ripresa.AsyncClient, run: Run, steps: list[Step]) -> str:
    """A key in the catalogue's `run` table, or nothing if a retry may help."""
    if run.failure is None or (reason := run.failure.reason) == "undo_failed":
        return ""
    failed = [step for step in steps if step.reason and step.node_id == run.failure.node_id]
    since = [step for step in steps if not failed or step.position > failed[-1].position]
    if not run.undos_left and any(step.undo for step in since):
        return "was_undone"
    if failed and any(step.kind == "move" for step in since):
        return ""
    # A retry goes down to the child that failed.
    if reason == "subflow_failed" and failed and failed[-1].child_run_id:
        with suppress(ripresa.NotFound):
            child = await client.get_run(failed[-1].child_run_id)
            newest = await read_newest(client, child.id)
            return await why_no_retry(client, child, list(newest.values()))
    if reason == "effect_outcome_unknown":
        return "may_have_happened"
    return "fails_again" if reason in _FAILS_AGAIN else ""


def retry_mark(run: Run) -> str:
    """Differs once the run has been retried. Empty if it has neither failed nor paused to retry."""
    if run.failure:
        return str(run.end_time)
    is_paused = run.state == "waiting" and run.waiting and run.waiting.last_error
    return str(run.waiting.wake_time) if run.waiting and is_paused else ""
