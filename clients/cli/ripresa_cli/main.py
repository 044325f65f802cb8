"""The `ripresa` command."""

import atexit
import gc
import re
import sys
from collections.abc import Callable
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

import ripresa
from engine_service.core.faults import Fault
from ripresa.files.mistakes import ReadError
from ripresa_cli.commands import (
    admin,
    apply,
    approvals,
    authoring,
    control,
    flows,
    local,
    repair,
    runs,
    schedules,
    services,
    stand_ins,
)
from ripresa_cli.output import Problem, complain
from service_common.settings import CannotStart


class _InPanels(TyperGroup):
    """Lists of commands are drawn in panels. Options are not: a panel cuts a long name short."""

    def format_help(self, ctx: Any, formatter: Any) -> None:
        self.rich_markup_mode = "rich"
        super().format_help(ctx, formatter)


app = typer.Typer(
    cls=_InPanels,
    rich_markup_mode=None,
    help="A durable engine for automation flows.",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
)


def _print_version(is_asked: bool) -> None:
    if is_asked:
        from importlib import metadata  # Slow to import, and most commands do without it.

        print(f"ripresa {metadata.version('ripresa')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    pass


_PANELS: dict[str, list[Callable[..., object]]] = {
    "Try it": [local.demo, local.dev, local.env, local.mail],
    "Write flows": [
        authoring.validate,
        authoring.test,
        authoring.draw,
        flows.save,
        apply.apply,
        flows.flows,
        flows.delete_flow,
    ],
    "Runs": [
        runs.run,
        control.fire,
        runs.runs,
        runs.show,
        runs.watch,
        control.signal,
        control.kept_signals,
        repair.cancel,
        repair.retry,
        repair.move,
        control.undo,
        control.delete_run,
    ],
    "Schedules": [schedules.pause, schedules.unpause, schedules.backfill, schedules.ticks],
    "Approvals": [
        approvals.approvals,
        approvals.approve,
        approvals.reject,
        approvals.reassign,
        stand_ins.stand_in,
        stand_ins.stand_ins,
    ],
    "Operate it": [services.engine, services.worker, services.console, services.migrate],
}
for panel, commands in _PANELS.items():
    for command in commands:
        app.command(rich_help_panel=panel)(command)
app.add_typer(admin.app, name="admin", cls=_InPanels, rich_help_panel="Operate it")


def main() -> None:
    # Most of a command's time goes on imports, which leave little garbage. Looking for it less
    # often, and not at all on the way out, saves a fifth of that time.
    gc.set_threshold(20_000)
    atexit.register(gc.freeze)
    try:
        if any(re.search("[\ud800-\udfff]", argument) for argument in sys.argv[1:]):
            raise Problem("an argument is not UTF-8 text")
        app(prog_name="ripresa")
    except (Problem, ReadError, Fault, CannotStart) as error:
        complain(error)
        sys.exit(1)
    except OSError as error:
        if not error.filename:
            raise
        complain(Problem(f"{error.filename}: {error.strerror}"))
        sys.exit(1)
    except Exception as error:
        # Looked up only now, so that the commands that call no engine never load the client.
        if not isinstance(error, ripresa.Error):
            raise
        complain(error)
        sys.exit(1)
