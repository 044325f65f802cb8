"""How runs, steps and approvals read in a terminal."""

from collections.abc import Sequence
from datetime import UTC

from google.protobuf.timestamp_pb2 import Timestamp

from engine_service.core.times import ZERO, write_time
from ripresa.names import word
from ripresa.text import clip, write_duration
from ripresa.v1.approval_service_pb2 import Approval
from ripresa.v1.run_pb2 import Run, Step
from ripresa_cli.output import say
from service_common.waits import MOST_ATTEMPTS

_COLOURS = {"succeeded": "green", "failed": "red", "waiting": "yellow"}
_WAITS = {
    "unspecified": "for an engine to take it up",
    "delay": "until {time}",
    "approval": "for a decision",
    "effect": "for an engine to take up its effect",
    "retry": "to try again",
    "signal": "for a signal, until {time}",
    "subflow": "for its child, run {child}",
    "start": "to start at {time}",
}


def say_run(run: Run) -> None:
    state = word(run, "state")
    say(f"run {run.id}  {flow_label(run)}  {state}", fg=_COLOURS.get(state), bold=True)
    if run.parent_run_id:
        say(f"  a child of run {run.parent_run_id}")
    if run.output_json:
        say(f"  output: {run.output_json}")
    if why := explain(run):
        say(f"  {why}")
    for unread in run.unread_signals:
        since = format_time(unread.first_time)
        say(f"  unread signals: {unread.count} named {unread.name}, since {since}")
    if run.waiting.approval_id:
        say(f"  to decide: ripresa approve {run.waiting.approval_id}")


def flow_label(run: Run) -> str:
    name = f"{run.flow} v{run.version}" if run.version else f"{run.flow or 'a graph'} (inline)"
    return f"{name} [{run.key}]" if run.key else name


def explain(run: Run) -> str:
    """Why it failed, or why it is not moving."""
    failure, waiting = run.failure, run.waiting
    if run.HasField("failure"):
        return f"at {failure.node_id}: {failure.message} [{word(failure, 'reason')}]"
    if not run.HasField("waiting"):
        return ""
    time = format_time(waiting.wake_time)
    what = _WAITS[word(waiting, "kind")].format(time=time, child=waiting.child_run_id)
    if waiting.attempts:
        broken = f"{waiting.attempts} of {MOST_ATTEMPTS} attempts"
        what = f"to be resumed at {time}, after {broken} broke"
    return f"at {waiting.node_id}, waiting {what}" + (
        waiting.last_error and f": {waiting.last_error}"
    )


def say_steps(steps: Sequence[Step], since: Timestamp, width: int = 0) -> None:
    """A timeline: when each step began, counted from `since`, and what happened."""
    width = max([width, *(len(step.node_id) for step in steps)])
    for step in steps:
        ended = step.HasField("elapsed")
        mark, colour = ("✗", "red") if step.reason else ("✓", None) if ended else ("…", "yellow")
        offset = max(step.start_time.ToDatetime() - since.ToDatetime(), ZERO)
        notes = [clip(step.message, 300)]
        if step.reason:
            notes.append(f"[{word(step, 'reason')}]")
        if step.durable and ended:
            notes.append(f"(parked {write_duration(step.elapsed.ToTimedelta())})")
        if step.child_run_id:
            notes.append(f"(run {step.child_run_id})")
        when = "+" + write_duration(offset)
        say(f"  {when:>10}  {mark} {step.node_id:{width}}  {' '.join(notes)}", fg=colour)


def say_approval(approval: Approval) -> None:
    outcome = word(approval, "outcome")
    say(f"{approval.id}  {outcome}: {approval.title}", bold=True)
    for line in approval.description.splitlines():
        say(f"  {line}")
    if outcome == "pending":
        votes = f"{len(approval.decisions)} of {approval.quorum} approvals"
        deadline = format_time(approval.deadline_time)
        say(f"  {votes}, from {', '.join(approval.eligible)}, until {deadline}")
        if approval.form_json:
            say(f"  --form must fit {approval.form_json}")
    for vote in approval.decisions:
        who = f"{vote.member} (via {vote.via})" if vote.via else vote.member
        words = f"{word(vote, 'decision')}  {vote.comment} {vote.form_json}".rstrip()
        say(f"  {format_time(vote.time)}  {who}: {words}")


def format_time(time: Timestamp) -> str:
    return write_time(time.ToDatetime(UTC), "seconds")
