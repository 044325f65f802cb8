"""How findings, runs and steps read in a terminal."""

from collections.abc import Iterable, Sequence
from datetime import UTC

from google.protobuf.timestamp_pb2 import Timestamp

from engine_service.core.faults import clip
from engine_service.core.findings import place_of
from engine_service.core.times import write_duration
from ripresa.v1.graph_pb2 import SEVERITY_ERROR, Finding
from ripresa.v1.run_pb2 import Run, Step
from ripresa_cli.flow_file import FlowFile
from ripresa_cli.output import say, word

_COLOURS = {"succeeded": "green", "failed": "red", "waiting": "yellow"}


def say_findings(file: FlowFile, findings: Iterable[Finding], *, err: bool = False) -> None:
    for finding in findings:
        say(
            f"{file.place_of(finding)}: {word(finding, 'severity')}: {place_of(finding)}: "
            f"{finding.message} [{word(finding, 'reason')}]",
            fg="red" if finding.severity == SEVERITY_ERROR else "yellow",
            err=err,
        )


def say_run(run: Run) -> None:
    state = word(run, "state")
    flow = f"{run.flow} v{run.version}" if run.version else f"{run.flow or 'a graph'} (inline)"
    say(f"run {run.id}  {flow}  {state}", fg=_COLOURS.get(state), bold=True)
    if run.output_json:
        say(f"  output: {run.output_json}")
    if run.HasField("failure"):
        failure = run.failure
        say(f"  at {failure.node_id}: {failure.message} [{word(failure, 'reason')}]")
    if run.HasField("waiting"):
        waiting = run.waiting
        say(f"  at {waiting.node_id} ({word(waiting, 'kind')}), until {moment(waiting.wake_time)}")
        if waiting.attempts:
            say(f"  {waiting.attempts} of 5 attempts to resume it broke: {waiting.last_error}")
        if waiting.approval_id:
            say(f"  to decide: ripresa approve {waiting.approval_id}")


def say_steps(steps: Sequence[Step]) -> None:
    width = max((len(step.node_id) for step in steps), default=0)
    for step in steps:
        ended = step.HasField("elapsed")
        mark, colour = ("✗", "red") if step.reason else ("✓", None) if ended else ("…", "yellow")
        notes = [clip(step.message or step.output_json, 120)]
        if step.reason:
            notes.append(f"[{word(step, 'reason')}]")
        if step.port not in ("", "ok"):
            notes.append(f"→ {step.port}")
        if step.durable:
            length = f" {write_duration(step.elapsed.ToTimedelta())}" if ended else ""
            notes.append(f"(parked{length})")
        line = f"  {mark} {step.node_id:{width}}  {step.kind:9}  {' '.join(filter(None, notes))}"
        say(line.rstrip(), fg=colour)


def moment(time: Timestamp) -> str:
    return time.ToDatetime(UTC).astimezone().isoformat(" ", "seconds")
