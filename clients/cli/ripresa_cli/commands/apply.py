"""`ripresa apply`."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import ripresa
from ripresa_cli import settings
from ripresa_cli.connection import connect
from ripresa_cli.output import Problem, complain, say, say_json

if TYPE_CHECKING:
    from ripresa_cli.applying.changes import Change
    from ripresa_cli.applying.versions import FlowVersions
    from ripresa_cli.files.flows import Checked

# 1 is any failure, and 2 a mistake in the arguments.
_DIFFERS = 3
_DONE = {"create": "created", "update": "updated", "delete": "deleted", "keep": "unchanged"}
_COLOURS = {"+": "green", "-": "red", "@": "cyan"}


def apply(
    folder: Annotated[str, typer.Argument(metavar="DIR", help="Holds flow files, at any depth.")],
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Show a diff of each flow, and change nothing.")
    ] = False,
    check: Annotated[
        bool, typer.Option("--check", help="A dry run that exits with 3 if anything differs.")
    ] = False,
    prune: Annotated[
        bool, typer.Option("--prune", help="Delete the saved flows that the folder does not hold.")
    ] = False,
    yes: Annotated[
        bool, typer.Option("--yes", help="Prune even where that looks like a mistake.")
    ] = False,
    address: settings.Address = "",
    token: settings.Token = "",
    json: settings.Json = False,
) -> None:
    """Make the saved flows match a folder. If one file has errors, nothing is changed."""
    from ripresa_cli.applying.changes import plan
    from ripresa_cli.applying.review import review
    from ripresa_cli.files import flows

    report = _Report(dry_run=dry_run or check, json=json)
    try:
        # Not a `Path` argument, which would take an unset `$FLOWS` for the current folder.
        if not (folder and Path(folder).is_dir()):
            raise Problem(f"no folder `{folder}`")
        report.files = flows.check([Path(folder)])
        flows.check_names(report.files)
        report.stop_if_invalid()
        with connect(address, token) as client:
            versions = review(client, report.files)
            report.stop_if_invalid()
            report.say_findings()
            unwanted = _to_prune(versions, report, is_sure=yes) if prune else []
            report.changes = plan(versions, unwanted)
            for change in report.changes:
                if change.action == "keep":
                    continue
                if not (report.dry_run or report.errors):
                    change.make(client)
                if report.dry_run or change.is_made:
                    report.say_change(change)
    except Problem as problem:
        report.errors.append(problem.message)
    except ripresa.Error as error:
        was_changed = error.reason == "version_conflict"
        report.errors.append("someone changed a flow meanwhile: " * was_changed + str(error))
    report.finish()
    if report.errors:
        raise typer.Exit(1)
    if check and any(change.action != "keep" for change in report.changes):
        raise typer.Exit(_DIFFERS)


def _to_prune(versions: "FlowVersions", report: "_Report", *, is_sure: bool) -> list[str]:
    from ripresa_cli.applying import pruning

    saved = [flow.name for flow in versions.client.flows()]
    if unwanted := [name for name in saved if name not in versions.files]:
        report.errors += pruning.sure_breakages(versions, unwanted)
        if not (is_sure or report.errors):
            mistakes = pruning.likely_mistakes(versions, unwanted, len(saved))
            report.errors += (f"{each} (--yes prunes all the same)" for each in mistakes)
    return unwanted


def _diff(change: "Change") -> Iterator[str]:
    from ripresa_cli.applying.diff import diff

    return diff(change.before, change.after)


class _Report:
    """Prints each change as it is made or, with --json, everything at the end."""

    def __init__(self, *, dry_run: bool, json: bool) -> None:
        self.dry_run = dry_run
        self._json = json
        self.files: list[Checked] = []
        self.changes: list[Change] = []
        self.errors: list[str] = []

    def say_findings(self) -> None:
        for each in () if self._json else self.files:
            each.say_problems(err=True)

    def stop_if_invalid(self) -> None:
        if count := sum(not each.is_valid for each in self.files):
            self.say_findings()
            raise Problem(f"{count} {'file has' if count == 1 else 'files have'} errors")

    def say_change(self, change: "Change") -> None:
        if self._json:
            return
        version = f" (version {change.version})" if change.version else ""
        if change.is_made:
            say(f"{_DONE[change.action]} {change.name}{version}")
            return
        say(f"would {change.action} {change.name}{version}", bold=True)
        for line in _diff(change):
            say(line, fg=_COLOURS.get(line[0]))
        say()

    def finish(self) -> None:
        if self._json:
            say_json(
                {
                    "ok": not self.errors,
                    "dry_run": self.dry_run,
                    "flows": list(map(self._as_json, self.changes)),
                    "files": [each.as_json() for each in self.files],
                    "errors": self.errors,
                }
            )
            return
        for error in self.errors:
            complain(Problem(error))
        counts = Counter[str](change.action for change in self.changes)
        if not self.errors:
            words = {action: f"to {action}" for action in _DONE} if self.dry_run else _DONE
            words = {**words, "keep": "unchanged"}
            say(", ".join(f"{counts[act]} {word}" for act, word in words.items() if act in counts))
        elif made := sum(change.is_made for change in self.changes):
            say(f"stopped after {made} of {counts.total() - counts['keep']} changes", err=True)
        else:
            say("nothing was changed", err=True)

    def _as_json(self, change: "Change") -> dict[str, Any]:
        entry = {
            "name": change.name,
            "action": change.action,
            "version": change.version,
            "done": change.is_made,
        }
        if self.dry_run and change.action != "keep":
            entry["diff"] = "\n".join(_diff(change))
        return entry
