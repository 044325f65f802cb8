"""What an operator does to a run, or to many: cancel, retry, move, undo and delete."""

from typing import Any

from ripresa.bulk import Bulk, OnResult, Result, Runs, result_of_move
from ripresa.methods import All, One, Plan
from ripresa.operations.arguments import RunLike, json_text, run_fields
from ripresa.operations.runs import run_in
from ripresa.results import (
    Run,
)
from ripresa.v1 import run_service_pb2 as runs_pb


class RepairOperations:
    @One
    def cancel(self, run: RunLike, *, skip_undo: bool = False) -> Plan[Run]:
        """Stops a run and its descendants, and has their undos run unless `skip_undo`."""
        return Plan(runs_pb.CancelRunRequest(**run_fields(run), skip_undo=skip_undo), run_in)

    @One
    def retry(
        self, run: RunLike, *, skip_with: Any = None, fresh_key: bool = False, version: int = 0
    ) -> Plan[Run]:
        """Continues a failed run at the node that failed or, given its output, past it.

        `fresh_key` gives an effect that may have happened a new idempotency key. With `version`,
        the run is moved first.
        """
        request = runs_pb.RetryRunRequest(
            **run_fields(run),
            skip_with_output_json=json_text(skip_with, "skip_with"),
            fresh_key=fresh_key,
            version=version,
        )
        return Plan(request, run_in)

    @One
    def move(
        self, run: RunLike, version: int = 0, *, dry_run: bool = False, fresh_key: bool = False
    ) -> Plan[Result]:
        """Puts a parked or failed run on another version of its flow, by default the newest.

        If a finding is an error this raises `Conflict`, which a dry run has as its `error` instead.
        """
        request = runs_pb.MoveRunRequest(
            **run_fields(run), version=version, dry_run=dry_run, fresh_key=fresh_key
        )

        def read(response: runs_pb.MoveRunResponse) -> Result:
            if (result := result_of_move(response)).error and not dry_run:
                raise result.error
            return result

        return Plan(request, read)

    @All
    def cancel_all(
        self,
        runs: Runs,
        *,
        skip_undo: bool = False,
        rate: float | None = None,
        on_result: OnResult | None = None,
    ) -> Bulk:
        """`cancel` for each, at most `rate` a second. One that is refused stops no other."""
        request = runs_pb.CancelRunRequest(skip_undo=skip_undo)
        return Bulk(runs, "cancel_run", request, rate, on_result)

    @All
    def retry_all(
        self,
        runs: Runs,
        *,
        fresh_key: bool = False,
        version: int = 0,
        dry_run: bool = False,
        rate: float | None = None,
        on_result: OnResult | None = None,
    ) -> Bulk:
        """`retry` for each, at most `rate` a second. One that is refused stops no other.

        A dry run gives the same errors and findings, and changes nothing.
        """
        request = runs_pb.RetryRunRequest(fresh_key=fresh_key, version=version)
        run_field = "dry_run_of" if dry_run else "run_id"
        return Bulk(runs, "retry_run", request, rate, on_result, run_field)

    @All
    def move_all(
        self,
        runs: Runs,
        version: int = 0,
        *,
        dry_run: bool = False,
        fresh_key: bool = False,
        rate: float | None = None,
        on_result: OnResult | None = None,
    ) -> Bulk:
        """`move` for each, at most `rate` a second. One that is refused stops no other."""
        request = runs_pb.MoveRunRequest(version=version, dry_run=dry_run, fresh_key=fresh_key)
        return Bulk(runs, "move_run", request, rate, on_result)

    @One
    def undo(self, run: RunLike) -> Plan[Run]:
        """Begins the undos that a failed run holds. `wait` gives the run once they are over."""
        return Plan(runs_pb.UndoRunRequest(**run_fields(run)), run_in)

    @One
    def delete_run(self, run: RunLike, *, skip_undo: bool = False) -> Plan[None]:
        """Cancels a run if need be, and removes it. If it owes undos, only with `skip_undo`."""
        request = runs_pb.DeleteRunRequest(**run_fields(run), skip_undo=skip_undo)
        return Plan(request, lambda _: None)
