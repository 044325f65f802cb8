"""The flows among the files and folders that a command is given, and what is wrong with each."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NoReturn

from engine_service.core.graph.flow_set import FlowSet
from ripresa.files import SUFFIXES
from ripresa.files.flow import FlowFile, holds_tests
from ripresa.files.mistakes import ReadError
from ripresa.files.source import Source
from ripresa.names import word
from ripresa.text import quote
from ripresa.v1.graph_pb2 import SEVERITY_ERROR, SEVERITY_WARNING, Finding
from ripresa.v1.reason_pb2 import Reason
from ripresa_cli.output import Problem, as_dict, complain, say, say_excerpt


@dataclass
class Checked:
    path: Path
    # With an `error` too, it holds as much as could be read.
    file: FlowFile | None = None
    error: ReadError | None = None
    findings: list[Finding] = field(default_factory=list)

    @property
    def is_valid(self) -> bool:
        return not (self.error or any(each.severity == SEVERITY_ERROR for each in self.findings))

    def say_problems(self, *, err: bool) -> None:
        if self.error:
            complain(self.error)
        if file := self.file:
            marks = [(file.mark_of(each), each) for each in self.findings]
            for mark, finding in sorted(marks, key=lambda pair: pair[0].index):
                colour = "red" if word(finding, "severity") == "error" else "yellow"
                say(file.explain(finding), fg=colour, err=err)
                say_excerpt(file.source.excerpt(mark), err=err)

    def as_json(self) -> dict[str, Any]:
        report: dict[str, Any] = {"file": str(self.path), "valid": self.is_valid}
        if self.error:
            report["error"] = str(self.error)
        if file := self.file:
            marks = ((file.mark_of(each), each) for each in self.findings)
            report["findings"] = [
                {**as_dict(each), "line": mark.line + 1, "column": mark.column + 1}
                for mark, each in marks
            ]
        return report


def check(paths: list[Path]) -> list[Checked]:
    """Reads the flows and validates them together. Files of tests are passed over."""
    checked = [each for each in map(_read, files_in(paths)) if each]
    if not checked:
        where = paths[0] if len(paths) == 1 else "these files"
        raise Problem(f"no flow in {where}; files of tests are for `ripresa test`")
    read = [(each, each.file) for each in checked if each.file]
    together = FlowSet(file.graph for _, file in read)
    for (each, file), findings in zip(read, together.findings, strict=True):
        each.findings = list(filter(file.stands_alone, findings))
    return checked


def check_names(checked: list[Checked], *, for_saving: bool = True) -> None:
    """Adds a finding to each flow that has no name of its own.

    A flow that is only checked needs no name, and two of one name may be meant for two engines.
    """
    severity = SEVERITY_ERROR if for_saving else SEVERITY_WARNING
    first: dict[str, Checked] = {}
    for each in checked:
        if each.error or not each.file or not (for_saving or each.file.graph.name):
            continue
        if not (name := each.file.graph.name):
            reason, message = Reason.REASON_FIELD_MISSING, "a flow that is saved needs a `name`"
        elif first.setdefault(name, each) is not each:
            reason = Reason.REASON_FIELD_INVALID
            message = f"{first[name].path} has the name {quote(name)} too"
        else:
            continue
        each.findings.append(
            Finding(reason=reason, severity=severity, field="name", message=message)
        )


def _read(path: Path) -> Checked | None:
    checked = Checked(path)
    try:
        if holds_tests(source := Source(path)):
            return None
        with source.gathering:
            checked.file = FlowFile.only_one_in(source)
    except ReadError as error:
        checked.error = error
    return checked


def files_in(paths: Iterable[Path]) -> list[Path]:
    """Each file once, and for a folder its YAML and JSON files at any depth, but no hidden one."""
    found: dict[str, Path] = {}
    for path in paths:
        for file in _walk(path) if path.is_dir() else [path]:
            found.setdefault(os.path.realpath(file), file)
    return list(found.values())


def _walk(top: Path) -> Iterator[Path]:
    """Follows links, and stops at a folder that it cannot list: what it missed could be pruned."""

    def refuse(error: OSError) -> NoReturn:
        raise Problem(f"{error.filename}: {error.strerror}")

    seen = set()
    for folder, folders, names in os.walk(top, onerror=refuse, followlinks=True):
        if (real := os.path.realpath(folder)) in seen:
            folders.clear()
            continue
        seen.add(real)
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        for name in sorted(names):
            path = Path(folder, name)
            # A broken link may have led to a folder of flows, so reading it must fail.
            if not name.startswith(".") and (name.lower().endswith(SUFFIXES) or not path.exists()):
                yield path
