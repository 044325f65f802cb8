"""What a run's state does not say: whether it is late, and whether a retry could help."""

from datetime import UTC, datetime, timedelta

from ripresa import Run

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


def why_no_retry(reason: str) -> str:
    """For a failure of this reason, a key in the catalogue's `run` table. Empty if one may help."""
    if reason == "effect_outcome_unknown":
        return "may_have_happened"
    return "fails_again" if reason in _FAILS_AGAIN else ""


def retry_mark(run: Run) -> str:
    """Differs once the run has been retried. Empty if it has neither failed nor paused to retry."""
    if run.failure:
        return str(run.end_time)
    is_paused = run.state == "waiting" and run.waiting and run.waiting.last_error
    return str(run.waiting.wake_time) if run.waiting and is_paused else ""
