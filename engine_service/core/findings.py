"""Collects what is wrong with a graph."""

import difflib
from collections.abc import Collection

from engine_service.core.faults import Fault
from ripresa.text import clip
from ripresa.v1.graph_pb2 import Finding, Severity
from ripresa.v1.reason_pb2 import Reason

# A suggestion compares with every name, so only a graph's first mistakes get one.
_SUGGESTIONS = 20


class Findings(list[Finding]):
    def __init__(self, *, is_stored: bool = False) -> None:
        self.is_stored = is_stored

    def error(self, reason: Reason.ValueType, node_id: str, field: str, message: str) -> Finding:
        return self._add(Severity.SEVERITY_ERROR, reason, node_id, field, message)

    def error_on_save(self, reason: Reason.ValueType, node_id: str, field: str, text: str) -> None:
        """For a mistake that an earlier release let through: what it stored must still run."""
        if not self.is_stored:
            self.error(reason, node_id, field, text)

    def warning(self, reason: Reason.ValueType, node_id: str, field: str, message: str) -> Finding:
        return self._add(Severity.SEVERITY_WARNING, reason, node_id, field, message)

    @property
    def errors(self) -> list[Finding]:
        return [each for each in self if each.severity == Severity.SEVERITY_ERROR]

    def suggestion(self, word: str, names: Collection[str]) -> str:
        return did_you_mean(word, names) if len(self) < _SUGGESTIONS else ""

    def _add(
        self,
        severity: Severity.ValueType,
        reason: Reason.ValueType,
        node_id: str,
        field: str,
        message: str,
    ) -> Finding:
        self.append(
            Finding(
                reason=reason,
                severity=severity,
                node_id=clip(node_id),
                field=field,
                message=message,
            )
        )
        return self[-1]


class InvalidGraph(Fault):
    """Refuses a graph under the reason of its first error."""

    def __init__(self, findings: Findings) -> None:
        errors = findings.errors
        lines = (f"{place_of(each)}: {each.message}" for each in errors)
        count = "1 error" if len(errors) == 1 else f"{len(errors):,} errors"
        super().__init__(errors[0].reason, f"the graph has {count}. " + "; ".join(lines))
        self.findings = findings


def place_of(finding: Finding) -> str:
    node = f"node {finding.node_id}" if finding.node_id else ""
    return ", ".join(filter(None, [node, finding.field]))


def did_you_mean(word: str, names: Collection[str]) -> str:
    closest = difflib.get_close_matches(clip(word), names, n=1)
    return f"; did you mean `{closest[0]}`?" if closest else ""
