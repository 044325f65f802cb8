"""Why a flow must not be deleted. A delete cannot be undone, so a likely mistake stops it too."""

import re
from collections.abc import Iterator
from fnmatch import fnmatchcase

from engine_service.core.graph.ties import Callee
from ripresa.results import Run
from ripresa.text import clip
from ripresa.v1.run_pb2 import RUN_STATE_RUNNING, RUN_STATE_WAITING
from ripresa.v1.run_service_pb2 import ListRunsRequest
from ripresa_cli.applying.versions import FlowVersions
from ripresa_cli.next_ticks import without_next_ticks


def sure_breakages(versions: FlowVersions, unwanted: list[str]) -> Iterator[str]:
    """Deletes that would surely break a flow that stays."""
    gone = set(unwanted)
    for caller, callees in versions.calls_from(map(Callee, versions.files)).items():
        for callee in callees:
            if callee.flow in gone and caller.flow not in gone:
                yield f"{_name(caller)} calls `{callee.flow}`, which --prune would delete"


def likely_mistakes(versions: FlowVersions, unwanted: list[str], saved: int) -> Iterator[str]:
    """Deletes that may be a mistake. `saved` is how many flows the engine has."""
    if len(unwanted) > saved / 2:
        yield (
            f"--prune would delete {len(unwanted)} of the {saved} saved flows"
            f" ({_list(unwanted)}): is this the right folder?"
        )
    for caller in versions.calls_from(map(Callee, versions.files)):
        for node_id, names in _by_template(versions, caller, unwanted):
            yield f"node {node_id} of {_name(caller)} may call {_list(names)} by its template"
    gone = set(unwanted)
    for flow, run_id in _unfinished(versions).items():
        reached = versions.calls_from([flow])
        needed = {each.flow for callees in reached.values() for each in callees} & gone
        for caller in reached:
            needed.update(*(names for _, names in _by_template(versions, caller, unwanted)))
        if needed:
            names = sorted(needed)
            yield f"run {run_id} of {_name(flow)} has not ended, and may call {_list(names)}"


def _by_template(
    versions: FlowVersions, caller: Callee, names: list[str]
) -> Iterator[tuple[str, list[str]]]:
    """Each node whose template, such as `bill_{{ input.kind }}`, could give some of the names."""
    graph = versions.graph(caller)
    for node in graph.nodes if graph else ():
        if "{{" in node.subflow.flow:
            pattern = re.sub(r"\s*\{\{.*\}\}\s*", "*", node.subflow.flow, flags=re.DOTALL)
            if fitting := [name for name in names if fnmatchcase(name, pattern)]:
                yield node.id, fitting


def _unfinished(versions: FlowVersions) -> dict[Callee, str]:
    """One run for each version that has any. A run stays on its version, and so do its calls."""
    found: dict[Callee, str] = {}
    request = ListRunsRequest(states=[RUN_STATE_RUNNING, RUN_STATE_WAITING], page_size=200)
    runs = (Run(each) for each in versions.client.each(request) if each.version)
    # A schedule's next run does not count: it is removed along with its flow's version.
    for run in without_next_ticks(versions.client, runs):
        found.setdefault(Callee(run.flow, run.version), run.id)
    return found


def _name(flow: Callee) -> str:
    return f"version {flow.version} of `{flow.flow}`" if flow.version else f"`{flow.flow}`"


def _list(names: list[str]) -> str:
    return clip(", ".join(f"`{name}`" for name in names), 200)
