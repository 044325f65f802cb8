"""The command line drops nothing that it was given, and says when a list goes on."""

from importlib import metadata

import pytest

from ripresa_cli.local.processes import free_port
from tests.support.client import child_of, state
from tests.support.flows import call, chain, listen, post, trigger
from tests.support.mock import Answer
from tests.support.shell import Shell


def test_an_empty_result_to_skip_with_does_not_send_the_effect_again(client, shell, mock):
    server = mock.endpoint(Answer(400))
    run = client.run(chain(send=post(server.url)))
    assert "is empty" in shell("retry", run.id, "--skip-with", "", status=2)
    assert (state(client.get(run)), len(server.calls)) == ("failed", 1)


@pytest.mark.parametrize(
    "command", [("backfill", "flow", "--from", "1d", "--to"), ("stand-in", "--end", "--for")]
)
def test_an_empty_option_is_not_taken_for_its_default(client, shell, command):
    client.save(chain(start=trigger(cron="0 0 1 1 *")))
    assert "is empty" in shell(*command, "", status=2)


def test_a_name_with_two_values_is_refused(client, shell):
    run = client.run(chain(go=listen()), labels={"shop": "b"})
    said = shell("cancel", "--label", "shop=a", "--label", "shop=b", status=1)
    assert ("`shop` is given twice" in said, state(client.get(run))) == (True, "waiting")


def test_a_parent_can_be_named_by_its_flow_and_key(client, shell):
    client.save(chain("child", go=listen()))
    parent = client.run(chain(start=trigger(key="k"), sub=call("child")))
    assert [run["id"] for run in shell.json("runs", "--parent", "flow:k")] == [child_of(parent).id]
    assert child_of(parent).id in shell("cancel", "--parent", "flow:k", "--dry-run")


def test_a_list_that_its_limit_cuts_short_says_so(client, shell):
    for _ in range(2):
        client.run(chain())
    assert "there are more than these 1; raise --limit" in shell("runs", "--limit", 1)
    assert "there are more" not in shell("runs", "--limit", 2)


def test_an_event_that_a_flow_passed_over_is_not_said_to_have_no_listener(client, shell):
    client.save(chain(start=trigger(event="order", when="input.amount > 1")))
    assert "no `when` picked it" in shell("fire", "order", "--payload", '{"amount": 1}')


@pytest.mark.parametrize("command", [("migrate",), ("admin", "init", "acme")])
def test_an_empty_database_url_does_not_mean_the_machines_default_database(tmp_path, command):
    shell = Shell(tmp_path, PGHOST=tmp_path)
    assert "Invalid value" in shell(*command, "--database-url", "", status=2)


def test_the_console_says_first_that_an_address_is_malformed(tmp_path):
    shell = Shell(tmp_path, address=f"127.0.0.1:{free_port()}")
    assert "as HOST:PORT" in shell("console", "--console-address", "nonsense", status=1)


def test_the_version_is_that_of_the_installed_package(tmp_path):
    assert Shell(tmp_path)("--version").split() == ["ripresa", metadata.version("ripresa")]


def test_help_on_a_narrow_terminal_cuts_no_name_short(tmp_path):
    shell = Shell(tmp_path, COLUMNS="80")
    assert "RIPRESA_OIDC_CLIENT_SECRET" in shell("engine", "--help")
    assert "Write flows" in shell("--help")
