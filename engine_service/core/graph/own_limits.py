"""A flow's own `limits`."""

from dataclasses import dataclass, replace
from datetime import timedelta
from typing import Self

from engine_service.core import limits
from engine_service.core.faults import Fault
from engine_service.core.findings import Findings
from engine_service.core.limits import Limits
from engine_service.core.times import check_duration, read_duration
from ripresa.v1.graph_pb2 import FlowLimits
from ripresa.v1.reason_pb2 import Reason


@dataclass(frozen=True, slots=True)
class OwnLimits:
    """Each is `None` where the flow leaves it to the installation."""

    passes: int | None = None
    visits: int | None = None
    wait: timedelta | None = None

    @classmethod
    def read(cls, spec: FlowLimits, findings: Findings) -> Self:
        """A wrong one is reported, and counts as the most so that it causes no more errors."""
        passes = visits = wait = None
        if spec.HasField("passes"):
            passes = _count("passes", spec.passes, limits.MOST_PASSES, findings)
        if spec.HasField("visits"):
            visits = _count("visits", spec.visits, limits.MOST_VISITS, findings)
        if spec.wait:
            wait = _wait(spec.wait, findings)
        return cls(passes, visits, wait)

    def under(self, installation: Limits) -> Limits:
        within_caps = (
            installation.passes <= installation.pass_cap
            and installation.visits <= installation.visit_cap
            and installation.wait <= installation.wait_cap
        )
        if within_caps and not (self.passes or self.visits or self.wait):
            return installation  # Every run asks, and a copy takes as long as a visit.
        return replace(
            installation,
            passes=min(self.passes or installation.passes, installation.pass_cap),
            visits=min(self.visits or installation.visits, installation.visit_cap),
            wait=min(self.wait or installation.wait, installation.wait_cap),
        )


def _count(name: str, value: int, most: int, findings: Findings) -> int:
    if 1 <= value <= most:
        return value
    message = f"{value:,} is not between 1 and {most:,}"
    findings.error(Reason.REASON_VALUE_OUT_OF_RANGE, "", f"limits.{name}", message)
    return most


def _wait(text: str, findings: Findings) -> timedelta:
    try:
        return check_duration(read_duration(text), timedelta(seconds=1), limits.MOST_WAIT)
    except Fault as fault:
        findings.error(fault.reason, "", "limits.wait", fault.message)
        return limits.MOST_WAIT
