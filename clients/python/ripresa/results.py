"""What the engine answers, as plain Python values. Each is a view of a message, its `proto`."""

from datetime import datetime, timedelta
from typing import Any, Literal

from google.protobuf.json_format import MessageToDict
from google.protobuf.message import Message

from ripresa.errors import Error
from ripresa.names import word
from ripresa.view import Field, View, each, from_json, if_set, utc_time, word_if_set

State = Literal["running", "waiting", "succeeded", "failed", "cancelled"]
Outcome = Literal["pending", "approved", "rejected", "skipped", "withdrawn"]


class Failure(View):
    reason = Field[str](word)
    node_id = Field[str]()
    message = Field[str]()


class Pass(View):
    """One pass of a loop, or one branch of a `parallel`. `index` counts from 0."""

    node_id = Field[str]()
    index = Field[int]()

    def __repr__(self) -> str:
        return f"Pass(node_id={self.node_id!r}, index={self.index})"


class Progress(View):
    begun = Field[int]()
    succeeded = Field[int]()
    failed = Field[int]()
    # 0 if it is not known, as for a `repeat`.
    total = Field[int]()
    item = Field[str]()


class CommandStatus(View):
    connection = Field[str]()
    state = Field[Literal["no_agent", "queued", "taken"]](word)
    hand_outs = Field[int]()
    progress = Field[Any](from_json)


class QueuePosition(View):
    key = Field[str]()
    limit = Field[int]()
    ahead = Field[int]()
    holder_run_ids = Field[list[str]](each(str))
    is_backfill = Field[bool]()


class Waiting(View):
    node_id = Field[str]()
    kind = Field[str](word)
    wake_time = Field[datetime | None](utc_time)
    approval_id = Field[str]()
    child_run_id = Field[str]()
    attempts = Field[int]()
    last_error = Field[str]()
    passes = Field[list[Pass]](each(Pass))
    command = Field[CommandStatus | None](if_set(CommandStatus))
    queue = Field[QueuePosition | None](if_set(QueuePosition))


class UnreadSignals(View):
    name = Field[str]()
    count = Field[int]()
    first_time = Field[datetime](utc_time)


class Run(View):
    id = Field[str]()
    flow = Field[str]()
    version = Field[int]()
    key = Field[str]()
    state = Field[State](word)
    input = Field[Any](from_json)
    output = Field[Any](from_json)
    failure = Field[Failure | None](if_set(Failure))
    waiting = Field[Waiting | None](if_set(Waiting))
    waits = Field[list[Waiting]](each(Waiting))
    undoing = Field[bool]()
    undos_left = Field[int]()
    unread_signals = Field[list[UnreadSignals]](each(UnreadSignals))
    labels = Field[dict[str, str]](lambda message, _: dict(message.labels))
    parent_run_id = Field[str]()
    started_by = Field[str]()
    start_time = Field[datetime](utc_time)
    end_time = Field[datetime | None](utc_time)
    due_time = Field[datetime | None](utc_time)

    def __init__(self, message: Message, started: bool | None = None) -> None:
        self.proto = message
        # From `run` alone. False if the key or the request id belonged to this run already, so
        # that the call's input was not used.
        self.started = started

    def __repr__(self) -> str:
        shown = super().__repr__()
        return f"{shown[:-1]}, started=False)" if self.started is False else shown

    def result(self) -> Any:
        """The output. Raises `RunFailed` unless the run has succeeded."""
        if self.state != "succeeded":
            raise RunFailed(self)
        return self.output


class RunFailed(Error):
    """From `Run.result`."""

    def __init__(self, run: Run) -> None:
        self.run, failure = run, run.failure
        why = f"failed at {failure.node_id}: {failure.message}" if failure else f"is {run.state}"
        super().__init__(f"run {run.id} {why}", failure.reason if failure else "")

    def __reduce__(self) -> tuple[Any, ...]:
        # For process pools and task queues. Pickle would give the message in place of the run.
        return type(self), (self.run,), vars(self)


class Step(View):
    position = Field[int]()
    node_id = Field[str]()
    kind = Field[str]()
    passes = Field[list[Pass]](each(Pass))
    port = Field[str]()
    reason = Field[str | None](word_if_set)
    message = Field[str]()
    output = Field[Any](from_json)
    durable = Field[bool]()
    undo = Field[bool]()
    stopped = Field[bool]()
    skipped = Field[bool]()
    progress = Field[Progress | None](if_set(Progress))
    approval_id = Field[str]()
    child_run_id = Field[str]()
    start_time = Field[datetime](utc_time)
    elapsed = Field[timedelta | None](if_set(lambda length: length.ToTimedelta()))


class Change(View):
    run = Field[Run](if_set(Run))
    steps = Field[list[Step]](each(Step))


class Vote(View):
    member = Field[str]()
    stands_in_for = Field[str]()
    via = Field[str]()
    decision = Field[Literal["approve", "reject"]](word)
    comment = Field[str]()
    form = Field[Any](from_json)
    time = Field[datetime](utc_time)


class ApprovalChange(View):
    """A change to who may decide. For `stood_in`, `added` cast the vote of `removed`."""

    kind = Field[Literal["escalated", "reassigned", "stood_in", "shut_out"]](word)
    time = Field[datetime](utc_time)
    removed = Field[list[str]](each(str))
    added = Field[list[str]](each(str))
    actor = Field[str]()
    via = Field[str]()
    comment = Field[str]()


class Escalation(View):
    time = Field[datetime](utc_time)
    to = Field[list[str]](each(str))


class StandIn(View):
    member = Field[str]()
    stand_in = Field[str]()
    until_time = Field[datetime](utc_time)


class Approval(View):
    id = Field[str]()
    run_id = Field[str]()
    flow = Field[str]()
    title = Field[str]()
    description = Field[str]()
    form = Field[Any](from_json)
    quorum = Field[int]()
    eligible = Field[list[str]](each(str))
    outcome = Field[Outcome](word)
    timed_out = Field[bool]()
    decisions = Field[list[Vote]](each(Vote))
    requested_by = Field[str]()
    request_time = Field[datetime](utc_time)
    deadline_time = Field[datetime](utc_time)
    groups = Field[list[str]](each(str))
    changes = Field[list[ApprovalChange]](each(ApprovalChange))
    escalations = Field[list[Escalation]](each(Escalation))
    stuck = Field[bool]()
    stand_ins = Field[dict[str, str]](lambda message, _: dict(sorted(message.stand_ins.items())))
    decidable_for = Field[str]()
    without_role = Field[list[str]](each(str))


class Flow(View):
    name = Field[str]()
    version = Field[int]()
    graph = Field[dict[str, Any] | None](
        if_set(lambda graph: MessageToDict(graph, preserving_proto_field_name=True))
    )
    saved_by = Field[str]()
    save_time = Field[datetime](utc_time)
    paused_by = Field[str]()
    next_tick_time = Field[datetime | None](utc_time)


class Tick(View):
    """One tick of a schedule. It has a run, or was skipped for one that had not ended."""

    time = Field[datetime](utc_time)
    run_id = Field[str]()
    skipped_for_run_id = Field[str]()
    backfilled_by = Field[str]()


class Backfill(View):
    ticks = Field[int]()
    started = Field[int]()


class Refusal(View):
    flow = Field[str]()
    reason = Field[str](word)
    message = Field[str]()


class KeptSignal(View):
    """A signal that waits for a run with its key."""

    flow = Field[str]()
    key = Field[str]()
    name = Field[str]()
    event = Field[str]()
    receive_time = Field[datetime](utc_time)
    expire_time = Field[datetime](utc_time)


class SentSignal(View):
    flow = Field[str]()
    key = Field[str]()
    name = Field[str]()
    # Empty if it is kept for a run that has yet to start.
    run_id = Field[str]()


class Fired(View):
    runs = Field[list[Run]](each(Run))
    key_holder_ids = Field[list[str]](each(str))
    signals = Field[list[SentSignal]](each(SentSignal))
    refusals = Field[list[Refusal]](each(Refusal))
