"""A run as callers see it."""

from collections.abc import Mapping

from engine_service.core.nodes.concurrency import BACKFILL
from engine_service.core.steps import WAIT_KINDS
from engine_service.core.times import put_time
from engine_service.messages.steps import describe_passes
from engine_service.store.commands import CommandSummary
from engine_service.store.places import Position
from engine_service.store.records import Ending, RunRecord, WaitRow, unpack_waits
from engine_service.store.signals import Unread
from ripresa.names import short_names
from ripresa.v1.reason_pb2 import Reason
from ripresa.v1.run_pb2 import (
    CommandState,
    CommandStatus,
    QueuePosition,
    Run,
    RunState,
    UnreadSignals,
    Waiting,
)

# By the name that the store uses.
STATES = short_names(RunState.DESCRIPTOR)[1]
_KINDS = {name: number for number, name in WAIT_KINDS.items()}


def describe_run(record: RunRecord, commands: Mapping[str, CommandSummary] | None = None) -> Run:
    """With `commands`, its waits for agents say where those stand."""
    origin, status = record.origin, record.status
    run = Run(
        id=origin.id,
        flow=origin.flow,
        version=origin.version,
        state=RunState.ValueType(STATES[record.state]),
        labels=origin.labels or None,
        key=origin.key or "",
        parent_run_id=origin.parent_run_id or "",
        depth=len(origin.callers),
        started_by=origin.started_by,
        started_via=origin.started_via,
    )
    put_time(run.start_time, origin.started_at)
    if status.undos_left and record.state != "succeeded":
        run.undos_left = status.undos_left
    if isinstance(status, Ending):
        _put_ending(run, status)
    else:
        _put_waits(run, status, commands or {})
    return run


def describe_unread(unread: Unread) -> UnreadSignals:
    message = UnreadSignals(name=unread.name, count=unread.count)
    put_time(message.first_time, unread.first_received_at)
    return message


def put_position(run: Run, position: Position) -> None:
    queue = QueuePosition(
        key=position.key,
        limit=position.limit,
        ahead=position.ahead,
        holder_run_ids=position.holders,
        is_backfill=position.stage == BACKFILL.stage,
    )
    for waiting in (run.waiting, *run.waits):
        waiting.queue.CopyFrom(queue)


def _put_ending(run: Run, ending: Ending) -> None:
    put_time(run.end_time, ending.ended_at)
    if ending.output is not None:
        run.output_json = ending.output.decode()
    if ending.reason is not None:
        run.failure.reason = Reason.Value(f"REASON_{ending.reason.upper()}")
        # A list reads only the start of the message, which may end inside a character.
        run.failure.message = (ending.message or b"").decode(errors="ignore")
        run.failure.node_id = ending.node_id or ""


def _put_waits(run: Run, row: WaitRow, commands: Mapping[str, CommandSummary]) -> None:
    if row.undoing:
        run.undoing = True
    if due_at := row.due_at or row.wake_at:
        put_time(run.due_time, due_at)
    # A cancel ends these at once, but the row lists them until an engine takes the run up.
    over = ("approval", "signal", "delay") if row.undoing and not row.attempts else ()
    for each in unpack_waits(row.all_waits) if row.all_waits and row.kind != "queue" else ():
        if each.kind in over:
            continue
        waiting = run.waits.add(node_id=each.node_id, kind=_KINDS[each.kind])
        waiting.last_error = each.last_error
        waiting.approval_id = each.subject_id if each.kind == "approval" else ""
        waiting.child_run_id = each.subject_id if each.kind == "subflow" else ""
        waiting.passes.extend(describe_passes(each.passes))
        put_time(waiting.wake_time, each.wake_at)
        if command := commands.get(each.subject_id):
            _put_command(waiting.command, command)
    if run.waits:
        run.waiting.CopyFrom(run.waits[0])
        if row.attempts:
            run.waiting.attempts, run.waiting.last_error = row.attempts, row.last_error
        if row.wake_at:
            put_time(run.waiting.wake_time, row.wake_at)
    elif row.kind not in over and (row.wake_at or row.last_error):
        _put_waiting(run.waiting, row)
        if commands and row.kind == "command":
            _put_command(run.waiting.command, commands[max(commands)])
        run.waits.append(run.waiting)


def _put_command(status: CommandStatus, command: CommandSummary) -> None:
    status.connection, status.hand_outs = command.connection, command.hand_outs
    if command.state != "queued":
        status.state = CommandState.COMMAND_STATE_TAKEN
        status.progress_json = (command.progress or b"").decode()
    elif command.has_agent:
        status.state = CommandState.COMMAND_STATE_QUEUED
    else:
        status.state = CommandState.COMMAND_STATE_NO_AGENT


def _put_waiting(waiting: Waiting, row: WaitRow) -> None:
    waiting.node_id, waiting.kind = row.node_id, _KINDS[row.kind]
    waiting.approval_id = row.approval_id or ""
    waiting.child_run_id = row.child_run_id or ""
    waiting.attempts, waiting.last_error = row.attempts, row.last_error
    if row.wake_at:
        put_time(waiting.wake_time, row.wake_at)
