"""Collects what is wrong with a graph."""

from collections import Counter
from collections.abc import Collection
from difflib import get_close_matches
from itertools import islice

from engine_service.core.faults import Fault
from engine_service.core.pacing import pace
from ripresa.names import place_of
from ripresa.text import clip, did_you_mean
from ripresa.v1.graph_pb2 import SEVERITY_ERROR, SEVERITY_WARNING, Finding, Severity
from ripresa.v1.reason_pb2 import Reason

# Of errors, and as many of warnings. The last one kept says that there are more.
_MOST = 100
# Finding a suggestion compares names letter by letter, so only a graph's first mistakes get one.
_LETTERS_COMPARED = 4_000_000


class Findings(list[Finding]):
    def __init__(self, *, is_stored: bool = False) -> None:
        self.is_stored = is_stored
        self._counts: Counter[Severity.ValueType] = Counter()
        self._compared = 0

    def error(self, reason: Reason.ValueType, node_id: str, field: str, message: str) -> Finding:
        return self._add(SEVERITY_ERROR, reason, node_id, field, message)

    def error_on_save(self, reason: Reason.ValueType, node_id: str, field: str, text: str) -> None:
        """For a mistake that an earlier release let through: what it stored must still run."""
        if not self.is_stored:
            self.error(reason, node_id, field, text)

    def warning(self, reason: Reason.ValueType, node_id: str, field: str, message: str) -> Finding:
        return self._add(SEVERITY_WARNING, reason, node_id, field, message)

    @property
    def errors(self) -> list[Finding]:
        return [each for each in self if each.severity == SEVERITY_ERROR]

    @property
    def error_count(self) -> int:
        """Those that were left out count too."""
        return self._counts[SEVERITY_ERROR]

    def suggestion(self, word: str, names: Collection[str], likeness: float = 0.6) -> str:
        closest, word, others = "", clip(word), iter(names)
        while self._compared < _LETTERS_COMPARED and (some := list(map(clip, islice(others, 8)))):
            pace()
            self._compared += sum((len(word) + 5) * (len(name) + 5) for name in some)
            closest = next(iter(get_close_matches(word, [closest, *some], 1, likeness)), "")
        return did_you_mean(word, [closest]) if closest else ""

    def _add(
        self,
        severity: Severity.ValueType,
        reason: Reason.ValueType,
        node_id: str,
        field: str,
        message: str,
    ) -> Finding:
        pace()
        finding = Finding(
            reason=reason, severity=severity, node_id=clip(node_id), field=field, message=message
        )
        if self and finding == self[-1]:
            return self[-1]  # One field may make the same mistake twice.
        self._counts[severity] += 1
        if self._counts[severity] <= _MOST:
            self.append(finding)
        elif self._counts[severity] == _MOST + 1:
            last = next(each for each in reversed(self) if each.severity == severity)
            last.message += f" (there are more; only the first {_MOST} are listed)"
        return finding


class RefusedFor(Fault):
    """A refusal that carries its findings to the caller."""

    def __init__(self, reason: Reason.ValueType, lead: str, findings: Findings) -> None:
        lines = (f"{place_of(each)}: {each.message}" for each in findings.errors)
        super().__init__(reason, f"{lead}. " + "; ".join(lines))
        self.findings = findings


class InvalidGraph(RefusedFor):
    """Refuses a graph under the reason of its first error."""

    def __init__(self, findings: Findings) -> None:
        total = findings.error_count
        count = "1 error" if total == 1 else f"{total:,} errors"
        super().__init__(findings.errors[0].reason, f"the graph has {count}", findings)
