import os
import shlex
import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ripresa import DEFAULT_PORT
from ripresa_cli import settings
from ripresa_cli.commands import arguments
from ripresa_cli.output import Problem, say, say_json

if TYPE_CHECKING:
    from ripresa.discovery import Dev


def demo() -> None:
    """Watch a run park on an approval, outlive its engine, and finish."""
    from ripresa_cli.demo.story import run_demo
    from ripresa_cli.local.processes import exit_on_signals

    # It needs no settings, and any in this shell are meant for another engine.
    for name in set(os.environ) - {"RIPRESA_POSTGRES_BIN", "RIPRESA_LANGUAGE"}:
        if name.startswith("RIPRESA_"):
            del os.environ[name]
    exit_on_signals(is_failure=True)
    run_demo()


def dev(
    data: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Where the data lasts. Default: your own.")
    ] = None,
    port: Annotated[
        int,
        typer.Option(min=0, max=65_535, help="The engine's; the console takes the next. 0: any."),
    ] = DEFAULT_PORT,
    database_url: settings.DevDatabaseUrl = "",
    keep: Annotated[
        list[str] | None,
        typer.Option(metavar="VARIABLE", help="Use one that it ignores, such as RIPRESA_SMTP_URL."),
    ] = None,
    json: settings.Json = False,
) -> None:
    """Keep a private PostgreSQL, the engine, the worker and the console up, until interrupted."""
    import platformdirs

    from ripresa import discovery
    from ripresa_cli.local.processes import exit_on_signals
    from ripresa_cli.local.stack import NOT_INHERITED, local_stack

    data = data or platformdirs.user_data_path("ripresa") / "dev"
    keep = keep or []
    if unknown := set(keep).difference(NOT_INHERITED):
        raise Problem(f"--keep takes one of {', '.join(NOT_INHERITED)}; not {min(unknown)}")
    for name in NOT_INHERITED:
        if os.environ.get(name) and name not in keep:
            say(f"ignoring {name}; to use it, give --keep {name}", fg="yellow", err=True)
    exit_on_signals()
    with (
        local_stack(data, port, database_url, os.environ, keep=keep, with_console=True) as stack,
        discovery.announce(
            discovery.Dev(stack.address, stack.tokens["dev"], str(data.resolve() / "mail"))
        ),
    ):
        if json:
            say_json(
                {
                    "address": stack.address,
                    "console_url": stack.console_url,
                    "database_url": stack.database_url,
                    "pids": {"engine": stack.engine.pid, "worker": stack.worker.pid},
                    "tokens": stack.tokens,
                }
            )
        else:
            say(f"Ripresa is up at {stack.address}, with its data in {data}", fg="green", bold=True)
            say(f"Console: {stack.console_url}/sign-in?token={stack.tokens['dev']}")
            say('Other ripresa commands find it by themselves. For grpcurl: eval "$(ripresa env)"')
        if (named := os.environ.get("RIPRESA_ADDRESS")) and not discovery.find(named):
            warning = f"RIPRESA_ADDRESS is set, so commands in a shell like this one go to {named}"
            say(warning, fg="yellow", err=True)
        while True:
            time.sleep(0.25)
            for name in stack.restart_dead():
                say(f"{name} stopped; started it again", fg="yellow", err=True)


def env(address: settings.Address = "", json: settings.Json = False) -> None:
    """Print the address and token of a running `ripresa dev`, for a shell to `eval`."""
    dev = _running_dev(address)
    values = {"address": dev.address, "token": dev.token}
    if json:
        say_json(values)
    else:
        for name, value in values.items():
            say(f"export RIPRESA_{name.upper()}={shlex.quote(value)}")


def mail(
    limit: arguments.Limit = 10, address: settings.Address = "", json: settings.Json = False
) -> None:
    """Show the last mails of a running `ripresa dev`, which sends none but keeps them as files."""
    import email.policy

    mails = []
    for path in sorted(Path(_running_dev(address).mail).glob("[0-9]*.eml"))[-limit:]:
        message = email.message_from_bytes(path.read_bytes(), policy=email.policy.default)
        text = message.get_body(("plain",)) or message
        mails.append(
            {"to": message["to"], "subject": message["subject"], "body": text.get_content()}
        )
    if json:
        return say_json(mails)
    for each in mails:
        say(f"to {each['to']}: {each['subject']}", bold=True)
        for line in [*each["body"].splitlines(), ""]:
            say(f"  {line}".rstrip())
    return None


def _running_dev(address: str) -> "Dev":
    from ripresa import discovery

    if found := discovery.find(address):
        return found
    if other := discovery.find():
        raise Problem(f"`ripresa dev` is not running at {address}; try --address {other.address}")
    raise Problem("`ripresa dev` is not running")
