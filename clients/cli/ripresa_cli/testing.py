"""Runs flow tests on the real walk, and says how the results differ from what was expected."""

import difflib
import time
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC
from itertools import islice
from xml.etree import ElementTree

from engine_service.core.events import Event
from engine_service.core.faults import Fault, short_name
from engine_service.core.graph.flow_set import FlowSet
from engine_service.core.limits import Limits
from engine_service.core.nodes.trigger import Trigger
from engine_service.core.recording import Recording
from engine_service.core.simulation import Simulation
from engine_service.core.steps import Step
from engine_service.core.values import Json, decode, encode, same
from ripresa.names import word
from ripresa.text import clip, safe, write_duration
from ripresa.v1.engine_service_pb2 import RecordedRequest
from ripresa.v1.run_pb2 import Run
from ripresa_cli.files.cases import ABOUT_THE_EVENT, Case, Suite

_MOST_DIFFERENCES = 10
_NOTHING = object()


@dataclass
class Result:
    name: str
    place: str
    seconds: float
    # Empty if it passed.
    differences: list[str]


@dataclass
class Report:
    flow: str
    results: list[Result]
    # The wires of the flow under test that no case took.
    untaken: list[str]


def run_suite(suite: Suite, limits: Limits) -> Report:
    flows, taken, results = (
        FlowSet(file.graph for file in suite.flows),
        set[tuple[str, str, str]](),
        [],
    )
    found = [word(finding, "reason") for finding in flows.findings[0].errors]
    invalid = [
        file.explain(finding)
        for file, findings in zip(suite.flows, flows.findings, strict=True)
        for finding in findings.errors
    ]
    for case in suite.cases:
        began, wanted = time.perf_counter(), case.expect.get("findings")
        differences = [
            f"validation does not report {each}" for each in wanted or () if each not in found
        ]
        if (
            differences
            or (invalid and case.expect.keys() - {"findings"})
            or (invalid and not wanted)
        ):
            differences += invalid
        elif case.expect.keys() - {"findings"}:
            recording = Recording(case.expect.get("requests", ()))
            simulation = Simulation(
                flows,
                case.mocks,
                limits,
                case.start_time,
                taken,
                recording,
                case.cancel_at,
                case.labels,
            )
            differences = _route(case, flows.graphs[0].trigger, case.event) if case.event else []
            if not differences and case.expect.keys() - ABOUT_THE_EVENT:
                try:
                    differences = _compare(case, *simulation.run(case.input, case.event), recording)
                except Fault as fault:
                    differences = [fault.message]
        results.append(Result(case.name, case.place, time.perf_counter() - began, differences))

    graph = suite.flows[0].graph
    untaken = [
        f"{wire.source}.{wire.port or 'ok'} → {wire.target}"
        for wire in graph.wires
        if not invalid and (graph.name, wire.source, wire.port or "ok") not in taken
    ]
    return Report(graph.name or suite.flows[0].source.path.stem, results, untaken)


def _route(case: Case, trigger: Trigger, event: Event) -> list[str]:
    """How what the trigger makes of the event differs from what was expected."""
    expect, differences = case.expect, []
    needs_run = bool(expect.keys() - ABOUT_THE_EVENT)
    try:
        match = trigger.routes.match(event)
        if match.starts and not needs_run:
            trigger.admit(event.payload, event)
    except Fault as fault:
        return [f"the flow refuses the event: {fault.message} [{short_name(fault.reason)}]"]
    if (needs_run and not match.starts) or expect.get("started", match.starts) != match.starts:
        differences.append(f"the event starts {'a' if match.starts else 'no'} run")
    if expect.get("signals", match.signals) != match.signals:
        wanted, sent = ([each._asdict() for each in s] for s in (expect["signals"], match.signals))
        differences.append(f"signals: expected {_shown(wanted)}, got {_shown(sent)}")
    return differences


def _compare(case: Case, run: Run, steps: list[Step], recording: Recording) -> list[str]:
    expect, reason = case.expect, word(run.failure, "reason") if run.HasField("failure") else "none"
    elapsed = run.end_time.ToDatetime(UTC) - case.start_time
    differences = [
        f"{name}: expected {expect[name]}, got {actual}"
        for name, actual in (("state", word(run, "state")), ("reason", reason), ("key", run.key))
        if expect.get(name, actual) != actual
    ]
    if expect.get("elapsed", elapsed) != elapsed:
        wanted, actual = write_duration(expect["elapsed"]), write_duration(elapsed)
        differences.append(f"elapsed: expected {wanted}, got {actual}")
    if "output" in expect:
        output = decode(run.output_json) if run.output_json else _NOTHING
        differences += islice(_differences("output", expect["output"], output), _MOST_DIFFERENCES)
    for name, made in (
        ("visits", [step for step in steps if step.is_visit and not step.undo]),
        ("undos", [step for step in steps if step.undo and step.end and not step.reason]),
    ):
        ids = [step.node_id for step in made]
        if expect.get(name, ids) != ids:
            lines = difflib.unified_diff(expect[name], ids, n=2, lineterm="")
            differences.append(f"{name} (- expected, + got):")
            differences += (f"  {line}" for line in islice(lines, 2, 40))
    for node, expected in expect.get("requests", {}).items():
        sent = [each for each in recording.requests if each.node == node]
        differences += islice(_request_differences(node, expected, sent), _MOST_DIFFERENCES)
    # No real run fails with these, so they must not pass for `state: failed`.
    is_mistake = reason == "mock_missing" or (reason == "form_invalid" and "reason" not in expect)
    if is_mistake or (differences and reason != "none"):
        place = run.failure.node_id and f" at {run.failure.node_id}"
        differences.append(f"it failed{place}: {run.failure.message} [{reason}]")
    return differences


def _request_differences(
    node: str, expected: list[dict[str, Json]], sent: list[RecordedRequest]
) -> Iterator[str]:
    if len(expected) != len(sent):
        plural = "" if len(expected) == 1 else "s"
        yield f"requests.{node}: expected {len(expected)} request{plural}, got {len(sent)}"
    for index, (wanted, request) in enumerate(zip(expected, sent, strict=False)):
        path = f"requests.{node}[{index}]" if len(sent) > 1 else f"requests.{node}"
        actual = decode(request.request_json) | {"attempts": request.attempts}
        for name, value in wanted.items():
            got = actual.get(name, _NOTHING)
            if name == "headers":
                got = {header: got.get(header) for header in value}
            elif name in ("query", "form"):
                value = {key: each for key, each in value.items() if each is not None}
            yield from _differences(f"{path}.{name}", value, got)


def _differences(path: str, expected: Json, actual: Json) -> Iterator[str]:
    if type(expected) is type(actual) is dict:
        for key in expected | actual:
            yield from _differences(
                f"{path}.{key}", expected.get(key, _NOTHING), actual.get(key, _NOTHING)
            )
    elif type(expected) is type(actual) is list and len(expected) == len(actual):
        for index, pair in enumerate(zip(expected, actual, strict=True)):
            yield from _differences(f"{path}[{index}]", *pair)
    elif not same(expected, actual):
        yield f"{path}: expected {_shown(expected)}, got {_shown(actual)}"


def _shown(value: Json) -> str:
    return "nothing" if value is _NOTHING else clip(encode(value).decode(), 200)


def junit(reports: list[Report]) -> bytes:
    root = ElementTree.Element("testsuites")
    for report in reports:
        failures = sum(bool(result.differences) for result in report.results)
        counts = {"tests": str(len(report.results)), "failures": str(failures)}
        suite = ElementTree.SubElement(root, "testsuite", counts, name=safe(report.flow))
        for result in report.results:
            names = {"name": safe(result.name), "classname": safe(report.flow)}
            case = ElementTree.SubElement(suite, "testcase", names, time=f"{result.seconds:.6f}")
            if lines := list(map(safe, result.differences)):
                failure = ElementTree.SubElement(case, "failure", message=lines[0])
                failure.text = "\n".join([safe(result.place), *lines])
    return bytes(ElementTree.tostring(root, "utf-8", xml_declaration=True))
