"""How runs, their waits and approvals read in a terminal."""

from datetime import UTC

from google.protobuf.timestamp_pb2 import Timestamp

from engine_service.core.times import write_time
from ripresa.names import word
from ripresa.v1.approval_service_pb2 import Approval, ApprovalChange, Vote
from ripresa.v1.run_pb2 import CommandStatus, QueuePosition, Run, Waiting
from ripresa_cli.output import say
from ripresa_cli.timeline import passes_label
from service_common.waits import MOST_ATTEMPTS

_COLOURS = {"succeeded": "green", "failed": "red", "waiting": "yellow"}
_MOST_WAITS = 10
_WAITS = {
    "unspecified": "for an engine to take it up",
    "delay": "until {time}",
    "approval": "for a decision",
    "effect": "for an engine to take up its effect",
    "retry": "to try again",
    "signal": "for a signal, until {time}",
    "subflow": "for its child, run {child}",
    "command": "for an agent",
    "queue": "for a place in its queue",
    "connection": "for its turn on the connection",
    "start": "to start at {time}",
}


def say_run(run: Run, *, every_wait: bool = False) -> None:
    colour = _COLOURS.get(word(run, "state"))
    say(f"run {run.id}  {flow_label(run)}  {state_label(run)}", fg=colour, bold=True)
    if run.parent_run_id:
        say(f"  a child of run {run.parent_run_id}")
    if run.output_json:
        say(f"  output: {run.output_json}")
    # A lone wait that holds up the whole run is the reason why it is not moving.
    is_list = len(run.waits) > 1 or (bool(run.waits) and not run.HasField("waiting"))
    if (why := explain(run)) and (not is_list or run.waiting.attempts):
        say(f"  {why}")
    if run.undos_left and not run.undoing and word(run, "state") == "failed":
        # Once an undo has failed, it takes a retry to go on.
        command = "retry" if word(run.failure, "reason") == "undo_failed" else "undo"
        say(f"  to run its undos: ripresa {command} {run.id}")
    for unread in run.unread_signals:
        since = format_time(unread.first_time)
        say(f"  unread signals: {unread.count} named {unread.name}, since {since}")
    if is_list:
        _say_waits(run, len(run.waits) if every_wait else _MOST_WAITS)
    elif run.waiting.approval_id:
        say(f"  to decide: ripresa approve {run.waiting.approval_id}")


def _say_waits(run: Run, most: int) -> None:
    for wait in run.waits[:most]:
        hint = f": ripresa approve {wait.approval_id}" if wait.approval_id else ""
        say(f"  {_explain_wait(wait)}{hint}")
    if len(run.waits) > most:
        say(f"  and {len(run.waits) - most:,} more: ripresa show {run.id}")


def state_label(run: Run) -> str:
    """With the undos that are due. Those of a run that is going well may never be."""
    state = "undoing" if run.undoing else word(run, "state")
    if run.undos_left and state not in ("running", "waiting"):
        return f"{state}, {run.undos_left:,} undo{'s' * (run.undos_left > 1)} left"
    return state


def flow_label(run: Run) -> str:
    name = f"{run.flow} v{run.version}" if run.version else f"{run.flow or 'a graph'} (inline)"
    return f"{name} [{run.key}]" if run.key else name


def explain(run: Run) -> str:
    """Why it failed, or why it is not moving."""
    failure = run.failure
    if run.HasField("failure"):
        return f"at {failure.node_id}: {failure.message} [{word(failure, 'reason')}]"
    return _explain_wait(run.waiting) if run.HasField("waiting") else ""


def _explain_wait(waiting: Waiting) -> str:
    time = format_time(waiting.wake_time)
    what = _WAITS[word(waiting, "kind")].format(time=time, child=waiting.child_run_id)
    if waiting.HasField("command"):
        what = _explain_command(waiting.command)
    if waiting.HasField("queue"):
        what = _explain_queue(waiting.queue)
    if waiting.attempts:
        broken = f"{waiting.attempts} of {MOST_ATTEMPTS} attempts"
        what = f"to be resumed at {time}, after {broken} broke"
    place = f" in {passes_label(waiting.passes)}" if waiting.passes else ""
    return f"at {waiting.node_id}{place}, waiting {what}" + (
        waiting.last_error and f": {waiting.last_error}"
    )


def _explain_command(command: CommandStatus) -> str:
    match word(command, "state"):
        case "no_agent":
            return f"for an agent: no agent is connected to {command.connection}"
        case "queued":
            return f"for an agent of {command.connection} to have room"
    progress = command.progress_json and f": {command.progress_json}"
    return f"for an agent of {command.connection} to finish{progress}"


def _explain_queue(queue: QueuePosition) -> str:
    limit = f"the limit of {queue.limit:,}" + (queue.key and f" for key {queue.key}")
    what = "its turn in a backfill" if queue.is_backfill else f"a place under {limit}"
    holders = ", ".join(queue.holder_run_ids[:3]) + ", …" * (len(queue.holder_run_ids) > 3)
    return f"for {what}, with {queue.ahead:,} ahead" + (holders and f", behind run {holders}")


def say_approval(approval: Approval) -> None:
    outcome = word(approval, "outcome")
    say(f"{approval.id}  {'stuck' if approval.stuck else outcome}: {approval.title}", bold=True)
    for line in approval.description.splitlines():
        say(f"  {line}")
    if outcome == "pending":
        _say_pending(approval)
    # A stand-in's vote says all that its change does.
    changes = [each for each in approval.changes if word(each, "kind") != "stood_in"]
    record = [(each.time, _explain_change(each)) for each in changes]
    record += [(vote.time, _explain_vote(vote)) for vote in approval.decisions]
    for time, line in sorted(record, key=lambda entry: entry[0].ToMicroseconds()):
        say(f"  {format_time(time)}  {line}".rstrip())


def _say_pending(approval: Approval) -> None:
    votes = f"{len(approval.decisions)} of {approval.quorum} approvals"
    notes = {name: f" (or {stand_in})" for name, stand_in in approval.stand_ins.items()}
    notes |= dict.fromkeys(approval.without_role, " (no longer an approver)")
    names = [name + notes.get(name, "") for name in approval.eligible]
    names += [f"group:{name}" for name in approval.groups]
    say(f"  {votes}, from {', '.join(names)}, until {format_time(approval.deadline_time)}")
    for escalation in approval.escalations:
        say(f"  escalates to {', '.join(escalation.to)} at {format_time(escalation.time)}")
    if approval.stuck:
        say(f"  too few can decide it: ripresa reassign {approval.id} --to NAME")
    if approval.form_json:
        say(f"  --form must fit {approval.form_json}")


def _explain_vote(vote: Vote) -> str:
    who = vote.member + f" for {vote.stands_in_for}" * bool(vote.stands_in_for)
    return f"{_with_via(who, vote.via)}: {word(vote, 'decision')}  {vote.comment} {vote.form_json}"


def _explain_change(change: ApprovalChange) -> str:
    removed, added = ", ".join(change.removed), ", ".join(change.added)
    actor = _with_via(change.actor, change.via)
    match word(change, "kind"):
        case "escalated":
            return f"escalated to {added or 'nobody new'}"
        case "shut_out":
            return f"{actor} moved the run, which shut out {removed}"
    parts = (f"took off {removed}" * bool(removed), f"added {added}" * bool(added))
    return f"{actor} {' and '.join(filter(None, parts))}  {change.comment}"


def _with_via(member: str, via: str) -> str:
    return f"{member} (via {via})" if via else member


def format_time(time: Timestamp) -> str:
    return write_time(time.ToDatetime(UTC), "seconds")
