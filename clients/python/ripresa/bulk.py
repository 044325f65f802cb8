"""Retries, cancels or moves many runs, in batches. The clients only send what this gives them."""

import time
from collections.abc import AsyncIterable, Callable, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import groupby, islice
from operator import attrgetter
from typing import Any

from ripresa.errors import Conflict, Error, NotAllowed, Unavailable, from_status
from ripresa.findings import Finding
from ripresa.results import Run
from ripresa.transport import rpc_for
from ripresa.v1.engine_service_pb2 import BatchRequest, BatchResponse
from ripresa.v1.graph_pb2 import SEVERITY_ERROR
from ripresa.v1.run_service_pb2 import MoveRunResponse, RetryRunResponse

_MOST_CALLS = 250
# At a given rate, a batch is sent about this often.
_BATCH_SECONDS = 0.1


@dataclass
class Result:
    """What became of one run."""

    # As it stands afterwards or, if there is an error, as it was given.
    run: Run
    error: Error | None = None
    # From a move: its errors and warnings, and whether this call changed the run's version.
    findings: list[Finding] = field(default_factory=list)
    moved: bool = False


Runs = Iterable[Run] | AsyncIterable[Run]
OnResult = Callable[[Result], object]


def result_of_move(response: MoveRunResponse) -> Result:
    result = Result(Run(response.run), None, list(map(Finding, response.findings)), response.moved)
    if errors := [each for each in response.findings if each.severity == SEVERITY_ERROR]:
        more = f" (and {len(errors) - 1} more)" if errors[1:] else ""
        place = f"{errors[0].node_id}: " if errors[0].node_id else ""
        result.error = Conflict(f"{place}{errors[0].message}{more}", "move_refused")
        result.error.findings = result.findings
    return result


def result_of_retry(response: RetryRunResponse) -> Result:
    return Result(Run(response.run), None, list(map(Finding, response.findings)))


@dataclass
class Bulk:
    runs: Runs
    # The field of a `BatchCall`, and its request but for the run.
    call: str
    request: Any
    rate: float | None
    on_result: OnResult | None
    # The request's field for the run's id.
    run_field: str = "run_id"
    results: list[Result] = field(default_factory=list)

    def __post_init__(self) -> None:
        if self.rate is not None and not self.rate > 0:
            raise ValueError("`rate` is in runs a second, and must be above 0")

    def batches(self, runs: Iterable[Run]) -> Iterator[tuple[float, "Batch"]]:
        """Each with the seconds to pause before it. A parent and its child never share one.

        A parent is cancelled first, or it would take its child's end for a failure and act on it.
        It is retried last, as that retries the child which failed it too. And the newest run is
        cancelled first, or each cancel would let the next run of a queue start.
        """
        is_cancel = self.call == "cancel_run"
        by_age = sorted(runs, key=attrgetter("id"), reverse=is_cancel)
        in_order = sorted(by_age, key=_depth, reverse=not is_cancel)
        size = min(max(self.rate * _BATCH_SECONDS, 1), _MOST_CALLS) if self.rate else _MOST_CALLS
        due = 0.0
        for _, level in groupby(in_order, _depth):
            while some := list(islice(level, int(size))):
                # Time that a slow batch has lost is not made up: the rate is there to spare others.
                due = max(due, now := time.monotonic())
                yield due - now, Batch(self, some)
                due += len(some) / self.rate if self.rate else 0

    def add(self, result: Result) -> None:
        self.results.append(result)
        if self.on_result:
            self.on_result(result)


class Batch:
    """Send its `request`, let it `take` each response, and `finish`. That may be tried again."""

    def __init__(self, bulk: Bulk, runs: list[Run]) -> None:
        self._bulk, self._unsent, self._sent = bulk, runs, dict[int, Run]()
        self._is_repeatable = rpc_for(bulk.request.DESCRIPTOR).is_repeatable
        self._trouble = Unavailable("the call was cut short")

    def request(self) -> BatchRequest:
        if self._sent and not self._is_repeatable:
            for run in self._sent.values():
                self._bulk.add(Result(run, Unavailable("no answer came; it may have been done")))
            self._sent = {}
        self._sent, self._unsent = dict(enumerate([*self._unsent, *self._sent.values()])), []
        request = BatchRequest()
        for run in self._sent.values():
            call = getattr(request.calls.add(), self._bulk.call)
            call.CopyFrom(self._bulk.request)
            setattr(call, self._bulk.run_field, run.id)
        return request

    def take(self, response: BatchResponse) -> None:
        for each in response.results:
            run = self._sent.pop(each.index)
            if each.HasField("move_run"):
                self._bulk.add(result_of_move(each.move_run))
            elif each.HasField("retry_run"):
                self._bulk.add(result_of_retry(each.retry_run))
            elif each.HasField("cancel_run"):
                self._bulk.add(Result(Run(each.cancel_run.run)))
            else:
                self._refused(
                    run, from_status(each.error.code, each.error.message, each.error.details)
                )

    def finish(self) -> None:
        if self._unsent or self._sent:
            raise self._trouble

    def _refused(self, run: Run, error: Error) -> None:
        if isinstance(error, NotAllowed):
            raise error  # Every other run would get the same.
        if isinstance(error, Unavailable) and (self._is_repeatable or error.reason == "overloaded"):
            self._unsent.append(run)
            self._trouble = error
        else:
            self._bulk.add(Result(run, error, error.findings))


def _depth(run: Run) -> int:
    return int(run.proto.depth)
