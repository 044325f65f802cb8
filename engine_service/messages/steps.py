"""A step as callers see it."""

from msgspec.structs import asdict

from engine_service.core.steps import Passes, Step
from engine_service.core.times import put_time
from engine_service.messages import step_sentence
from ripresa.v1 import run_pb2
from ripresa.v1.graph_pb2 import LogLevel
from ripresa.v1.reason_pb2 import Reason

# About how long `describe_step` takes.
STEP_SECONDS = 10e-6


def describe_passes(passes: Passes) -> list[run_pb2.Pass]:
    return [run_pb2.Pass(node_id=node_id, index=index) for node_id, index in passes]


def describe_step(step: Step, language: str, *, run_has_ended: bool) -> run_pb2.Step:
    message = run_pb2.Step(
        position=step.position,
        node_id=step.node_id,
        kind=step.kind,
        port=step.port,
        reason=Reason.ValueType(step.reason),
        message=step_sentence(language, step, run_has_ended=run_has_ended),
        output_json=step.output.decode(),
        durable=step.durable,
        undo=step.undo,
        stopped=step.variant == "stopped",
        skipped=step.variant == "skipped",
        level=LogLevel.ValueType(step.level),
        approval_id=step.subject_id if step.kind == "approval" else "",
        child_run_id=step.subject_id if step.kind == "subflow" else "",
    )
    put_time(message.start_time, step.start)
    if step.passes:
        message.passes.extend(describe_passes(step.passes))
    if step.progress:
        message.progress.CopyFrom(run_pb2.Progress(**asdict(step.progress)))
    if step.end:
        message.elapsed.FromTimedelta(step.end - step.start)
    return message
