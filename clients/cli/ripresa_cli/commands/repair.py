"""Cancelling, retrying and moving: one run, or all that match the filters of `ripresa runs`."""

from functools import cache, partial
from typing import TYPE_CHECKING, Annotated

import typer

from ripresa.v1 import run_service_pb2 as pb
from ripresa_cli import settings
from ripresa_cli.commands import arguments
from ripresa_cli.commands.calls import call_and_say
from ripresa_cli.commands.filters import Filters, with_filters
from ripresa_cli.connection import connect
from ripresa_cli.output import Problem, as_dict, say_json

if TYPE_CHECKING:
    from ripresa import Client, Result, Run
    from ripresa.bulk import OnResult

OneRun = Annotated[
    str, typer.Argument(metavar="RUN", help="A run's id, or FLOW:KEY. Or give filters instead.")
]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Say what would be done, and do nothing.")]


def _check_rate(rate: float | None) -> float | None:
    if rate is not None and not rate >= 0.001:  # That refuses NaN too.
        raise typer.BadParameter("it must be at least 0.001")
    return rate


Rate = Annotated[
    float | None,
    typer.Option(metavar="N", callback=_check_rate, help="At most this many runs a second."),
]


@with_filters
def cancel(
    context: typer.Context,
    run: OneRun = "",
    skip_undo: Annotated[
        bool, typer.Option("--skip-undo", help="Stop at once, and run no undo.")
    ] = False,
    dry_run: DryRun = False,
    rate: Rate = None,
    *,
    wanted: Filters,
    address: settings.Address = "",
    token: settings.Token = "",
    json: settings.Json = False,
) -> None:
    """Stop a run and its descendants, or every unfinished run that matches."""
    from ripresa_cli import bulk
    from ripresa_cli.next_ticks import without_next_ticks
    from ripresa_cli.report import say_run

    _check_choice(context, run, wanted)
    with connect(address, token) as client:
        if run and not dry_run:
            request = pb.CancelRunRequest(**arguments.which_run(run), skip_undo=skip_undo)
            response = client.call(request)
            return say_json(response) if json else say_run(response.run)
        runs = _runs(client, run, wanted, ["running", "waiting"])
        if not run:
            # A schedule's next run is replaced once cancelled, so each repeat would cost a tick.
            runs = list(without_next_ticks(client, runs))
        cancelled_before = {each.id for each in runs if each.state == "cancelled"}

        def outcome_of(result: "Result") -> str:
            if result.run.id in cancelled_before:
                return "already cancelled"
            if dry_run:
                return "would be cancelled"
            return "cancelled" if result.run.state == "cancelled" else "undoing"

        if dry_run:
            return bulk.act_on(runs, bulk.pretend("succeeded", "failed"), outcome_of, json=json)
        action = partial(client.cancel_all, skip_undo=skip_undo, rate=rate)
        return bulk.act_on(runs, action, outcome_of, json=json)


@with_filters
def retry(
    context: typer.Context,
    run: OneRun = "",
    skip_with: Annotated[
        str | None,
        typer.Option(
            metavar="JSON",
            callback=arguments.not_empty,
            help="Pass over the failed effect, with this result.",
        ),
    ] = None,
    fresh_key: Annotated[
        bool,
        typer.Option(
            "--fresh-key",
            help="Give the effect a new idempotency key, even if it may have happened.",
        ),
    ] = False,
    version: Annotated[int, arguments.version("Move it to this version first.")] = 0,
    dry_run: DryRun = False,
    rate: Rate = None,
    *,
    wanted: Filters,
    address: settings.Address = "",
    token: settings.Token = "",
    json: settings.Json = False,
) -> None:
    """Continue a failed run where it failed, try one in back-off now, or do so for all matches."""
    from ripresa_cli import bulk

    _check_choice(context, run, wanted)
    request = pb.RetryRunRequest(
        skip_with_output_json=arguments.json_text(skip_with or ""),
        fresh_key=fresh_key,
        version=version,
    )
    if run and not dry_run:
        request.MergeFrom(pb.RetryRunRequest(**arguments.which_run(run)))
        return call_and_say(
            (address, token, json), request, lambda response: f"run {response.run.id} is going on"
        )
    if skip_with and not run:
        raise Problem("--skip-with gives one run's result, so name that run")
    with connect(address, token) as client:
        version = version and _version_for_all(client, run, wanted, version)
        runs = _runs(client, run, wanted, [] if wanted.stuck else ["failed"])
        action: bulk.Action = partial(
            client.retry_all, version=version, fresh_key=fresh_key, dry_run=dry_run, rate=rate
        )
        if skip_with:  # Which `retry_all` does not take.
            action = partial(_dry_retry, client, request)
        outcome = "would be retried" if dry_run else "retried"
        return bulk.act_on(runs, action, lambda _: outcome, json=json)


def _dry_retry(
    client: "Client", request: pb.RetryRunRequest, runs: list["Run"], *, on_result: "OnResult"
) -> None:
    from ripresa import Conflict, Result
    from ripresa.bulk import result_of_retry

    [run] = runs
    request.dry_run_of = run.id
    try:
        on_result(result_of_retry(client.call(request)))
    except Conflict as error:
        on_result(Result(run, error, error.findings))


@with_filters
def move(
    context: typer.Context,
    run: OneRun = "",
    version: Annotated[int, arguments.version("Default: the newest.")] = 0,
    fresh_key: Annotated[
        bool,
        typer.Option(
            "--fresh-key",
            help="Give a changed request a new idempotency key, even if it may have happened.",
        ),
    ] = False,
    dry_run: DryRun = False,
    rate: Rate = None,
    *,
    wanted: Filters,
    address: settings.Address = "",
    token: settings.Token = "",
    json: settings.Json = False,
) -> None:
    """Put a parked or failed run on another version of its flow, or every run that matches."""
    from ripresa.bulk import result_of_move
    from ripresa_cli import bulk

    _check_choice(context, run, wanted)
    with connect(address, token) as client:
        version = _version_for_all(client, run, wanted, version)

        def outcome_of(result: "Result") -> str:
            if result.moved:
                return "moved"
            target = version or newest(result.run.flow)
            return "already there" if result.run.version == target else "would be moved"

        newest = cache(lambda name: client.get_flow(name).version)
        if not run:
            runs = _runs(client, run, wanted, ["running", "waiting", "failed"])
            action = partial(
                client.move_all, version=version, dry_run=dry_run, fresh_key=fresh_key, rate=rate
            )
            return bulk.act_on(runs, action, outcome_of, json=json)
        request = pb.MoveRunRequest(
            **arguments.which_run(run), version=version, dry_run=dry_run, fresh_key=fresh_key
        )
        result = result_of_move(response := client.call(request))
        if json:
            say_json({**as_dict(response), "moved": response.moved})
        else:
            bulk.say_result(result, "refused" if result.error else outcome_of(result))
    if result.error:
        raise typer.Exit(1)
    return None


def _check_choice(context: typer.Context, run: str, wanted: Filters) -> None:
    for name, value in wanted._asdict().items():
        source = context.get_parameter_source(name)
        # As with `--key "$KEY"` when the variable is not set.
        if not value and source and source.name == "COMMANDLINE":
            option = name.replace("_", "-")
            raise Problem(f"--{option} is {value!r}, which would match every run")
    if run and any(wanted):
        raise Problem("name one run or give filters, not both")
    if not (run or any(wanted)):
        raise Problem("name a run, or give filters such as --flow and --state")


def _version_for_all(client: "Client", run: str, wanted: Filters, version: int) -> int:
    """Looked up once, so that a wrong one is told once, and a save half way changes nothing."""
    if wanted.flow:
        return client.get_flow(wanted.flow, version=version).version
    if version and not run:
        raise Problem("each flow counts its own versions, so give --flow with --version")
    return version


def _runs(client: "Client", run: str, wanted: Filters, usual_states: list[str]) -> list["Run"]:
    """All are listed before any is touched, so none is met twice."""
    from ripresa.results import Run

    if run:
        return [Run(client.call(pb.GetRunRequest(**arguments.which_run(run))).run)]
    request = wanted._replace(states=wanted.states or usual_states).request(client)
    request.page_size = 200
    # An engine of an earlier release ignores the version, and lists the runs of them all.
    return [Run(each) for each in client.each(request) if wanted.on_version in (0, each.version)]
