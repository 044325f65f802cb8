"""Acts on all the runs that match some filters, and reports as it goes."""

import time
from collections import Counter
from collections.abc import Callable
from typing import Any, Protocol

import typer

from ripresa import Conflict
from ripresa.bulk import OnResult, Result
from ripresa.findings import Finding
from ripresa.names import place_of, word
from ripresa.results import Run
from ripresa_cli.output import as_dict, say, say_json
from ripresa_cli.report import flow_label

_PROGRESS_SECONDS = 2
_COLOURS = {"refused": "red", "error": "red", "warning": "yellow"}


class Action(Protocol):
    """Such as `Client.cancel_all`."""

    def __call__(self, runs: list[Run], *, on_result: OnResult) -> object: ...


def act_on(
    runs: list[Run], action: Action, outcome_of: Callable[[Result], str], *, json: bool
) -> None:
    """Exits with status 1 if any run was refused."""
    outcomes, described = Counter[str](), list[dict[str, Any]]()
    next_progress = time.monotonic() + _PROGRESS_SECONDS

    def report(result: Result) -> None:
        nonlocal next_progress
        outcome = "refused" if result.error else outcome_of(result)
        outcomes[outcome] += 1
        if json:
            described.append(_described(result, outcome))
        else:
            say_result(result, outcome)
        if (now := time.monotonic()) >= next_progress:
            next_progress = now + _PROGRESS_SECONDS
            say(f"… {outcomes.total():,} of {len(runs):,}", dim=True, err=True)

    if not json:
        say("1 run matches" if len(runs) == 1 else f"{len(runs):,} runs match", bold=True)
    try:
        action(runs, on_result=report)
    finally:
        if json:
            say_json({"matched": len(runs), "results": described})
        elif runs:
            totals = [
                f"{count:,} {outcome}"
                for outcome, count in sorted(outcomes.items(), key=_last_if_refused)
            ]
            if left := len(runs) - outcomes.total():
                totals.append(f"{left:,} with no answer; it is safe to run this again")
            say(", ".join(totals), bold=True)
    if outcomes["refused"]:
        raise typer.Exit(1)


def pretend(*refused_states: str) -> Action:
    """For a dry run that has nothing to ask the engine."""

    def do_nothing(runs: list[Run], *, on_result: OnResult) -> None:
        for run in runs:
            error = Conflict(f"its state is {run.state}") if run.state in refused_states else None
            on_result(Result(run, error))

    return do_nothing


def say_result(result: Result, outcome: str) -> None:
    error = result.error
    why = f": {error}" if error and not result.findings else ""
    line = f"{result.run.id}  {flow_label(result.run.proto)}  {outcome}{why}"
    say(line, fg=_COLOURS.get(outcome))
    for finding in result.findings:
        say_finding(finding)


def say_finding(finding: Finding) -> None:
    proto = finding.proto
    text = f"{finding.severity}: {place_of(proto)}: {finding.message} [{word(proto, 'reason')}]"
    say(f"  {text}", fg=_COLOURS[finding.severity])


def _described(result: Result, outcome: str) -> dict[str, Any]:
    described = {"outcome": outcome, "run": as_dict(result.run.proto)}
    extra: dict[str, Any] = {"findings": [as_dict(each.proto) for each in result.findings]}
    if error := result.error:
        extra["error"] = {"reason": error.reason, "message": error.message}
    return described | extra


def _last_if_refused(item: tuple[str, int]) -> bool:
    return item[0] == "refused"
