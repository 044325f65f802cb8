import os
import re
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc
import psycopg
import pytest
from google.protobuf.json_format import MessageToJson

from engine_service.messages import catalogue
from ripresa.v1.run_pb2 import Run
from ripresa_cli.local.processes import free_port
from tests.support.client import Client, open_channel, state
from tests.support.flows import ask, chain, delay, listen, post, trigger
from tests.support.mock import Answer
from tests.support.rig import new_database
from tests.support.shell import RIPRESA, ROOT, Shell
from tests.support.waiting import until

REFUND = ROOT / "examples" / "refund.yaml"


@pytest.fixture
def shell(tmp_path):
    return Shell(tmp_path)


@pytest.fixture
def connected(shared, organisation, tmp_path):
    token = shared.token(organisation=organisation)
    return Shell(tmp_path, address=shared.engines[0].address, token=token + "\n")


def is_running(pid):
    stat = Path(f"/proc/{pid}/stat")
    return stat.exists() and stat.read_text().rpartition(") ")[2][0] != "Z"


def test_the_demo_parks_kills_the_engine_and_finishes(shell):
    printed = shell("demo")
    story = ["Waiting for a decision", "SIGKILL", "finds the run waiting", "approved", "succeeded"]
    assert re.search(".*".join(story), printed, re.DOTALL)
    assert re.findall(r"POST /(\w+) +Idem", printed) == [
        *["reservations", "reservations", "charges", "charges", "shipments"]
    ]


def test_a_demo_that_is_interrupted_does_not_report_success(shell):
    with subprocess.Popen([RIPRESA, "demo"], env=shell.environment, stdout=subprocess.PIPE) as demo:
        demo.stdout.readline()  # It prints only once it handles signals.
        demo.send_signal(signal.SIGINT)
        demo.communicate(timeout=90)
    assert demo.returncode == 130


def test_dev_is_found_with_no_set_up_and_its_data_and_tokens_last(shell):
    with shell.dev() as (_, first):
        assert shell("save", REFUND) == "refund is at version 1\n"
        run = shell.json("run", "refund", "--input", '{"amount": 250}')["run"]
        assert "is using" in shell("dev", "--data", "data", "--port", "0", status=1)
        assert first["address"] in shell("env")
    assert not any(map(is_running, first["pids"].values()))
    assert "start `ripresa dev`" in shell("show", run["id"], status=1)

    with shell.dev() as (_, second):
        assert second["tokens"] == first["tokens"]
        assert "pending: Refund 250 EUR?" in shell("show", run["id"])
        shell("approve", run["waiting"]["approval_id"])
        until(lambda: 'output: {"refunded":250}' in shell("show", run["id"]))


def test_dev_starts_again_what_dies_and_leaves_nothing_behind_when_killed(shell):
    with shell.dev() as (process, dev):
        run = shell.json("run", REFUND, "--input", '{"amount": 250}')["run"]
        children = Path(f"/proc/{process.pid}/task/{process.pid}/children")
        for pid in (before := children.read_text().split()):
            os.kill(int(pid), signal.SIGKILL)
        until(lambda: len(set(children.read_text().split()) - set(before)) == 4)
        with open_channel(dev["address"]) as channel:
            grpc.channel_ready_future(channel).result(60)
            client = Client(channel, dev["tokens"]["approver"])
            client.decide(parked := client.get(Run(id=run["id"])))
            assert state(client.wait(parked)) == "succeeded"
        after = children.read_text().split()
        process.kill()
        until(lambda: not any(map(is_running, after)), seconds=60)
    assert "is not running" in shell("env", status=1)


def test_devs_token_is_not_sent_to_another_address(shell):
    with shell.dev():
        printed = shell("run", "refund", "--address", f"127.0.0.1:{free_port()}", status=1)
    assert "RIPRESA_TOKEN" in printed


def test_dev_can_use_the_users_own_database(postgres, tmp_path):
    shell = Shell(tmp_path, database_url=(url := new_database(postgres.url)))
    with shell.dev():
        shell("run", REFUND, "--input", '{"amount": 5}')
    with psycopg.connect(url) as connection:
        assert connection.execute("SELECT outcome FROM ripresa.runs").fetchall() == [("succeeded",)]
    assert not (tmp_path / "data" / "postgres").exists()


def test_validate_needs_no_server_and_reports_every_file(shell):
    (shell.folder / "bad.yaml").write_text(REFUND.read_text().replace("2d", "31d"))
    printed = shell("validate", "bad.yaml", "absent.yaml", REFUND, status=1)
    assert re.search(r"bad.yaml:11:\d+: error: node sign_off, approval.deadline: 31d is", printed)
    assert "absent.yaml: No such file" in printed
    assert "refund.yaml: ok" in printed


def test_save_saves_nothing_if_one_file_has_errors(connected):
    (connected.folder / "bad.yaml").write_text("name: bad")
    assert "[trigger_missing]" in connected("save", REFUND, "bad.yaml", status=1)
    assert "[flow_not_found]" in connected("run", "refund", status=1)


def test_run_reads_its_input_from_a_file_and_says_what_is_wrong(connected):
    (connected.folder / "input.json").write_bytes(b'\xef\xbb\xbf{"amount": 7}\r\n')
    assert 'output: {"refunded":7}' in connected("run", REFUND, "--input", "@input.json")
    (connected.folder / "input.json").write_bytes('{"amount": 8}\r\n'.encode("utf-16"))
    assert 'output: {"refunded":8}' in connected("run", REFUND, "--input", "@input.json")
    assert "[input_invalid]" in connected("run", REFUND, status=1)
    assert "[payload_invalid]" in connected("run", REFUND, "--input", "{amount: 7}", status=1)
    assert "not UTF-8" in connected("run", REFUND, "--input", '"\udcff"', status=1)


def test_a_rejection_is_shown_and_users_text_cannot_drive_the_terminal(connected):
    flow = connected.folder / "flow.yaml"
    flow.write_text(REFUND.read_text().replace("EUR?", "\\e[2J"))
    run = connected.json("run", flow, "--input", '{"amount": 250}')["run"]
    assert "Refund 250 \\u001b[2J" in connected("reject", run["waiting"]["approval_id"])
    until(lambda: "[approval_rejected]" in connected("show", run["id"]))


@pytest.mark.parametrize(
    ("arguments", "says"),
    [
        (["engine", "--database-url", "postgres//u:hunter2@h"], "URL is malformed"),
        (["worker", "--database-url", "postgres//u:hunter2@h", "--token", "t"], "URL is malformed"),
        (
            ["migrate", "--database-url", "host=/nowhere password=hunter2"],
            "cannot use the database",
        ),
        (["engine", "--database-url", "x=y", "--http-allow", "office"], "RIPRESA_HTTP_ALLOW"),
    ],
)
def test_a_bad_setting_is_named_and_no_password_is_repeated(shell, arguments, says):
    printed = shell(*arguments, status=1)
    assert says in printed
    assert "hunter2" not in printed


def test_an_engine_does_not_share_a_port(shared, shell):
    arguments = ["--database-url", shared.url, "--address", shared.engines[0].address]
    assert "cannot listen" in shell("engine", *arguments, status=1)


def test_an_organisation_is_set_up_on_the_users_own_database_and_run_by_commands(rig, tmp_path):
    tokens = Shell(tmp_path, database_url=rig.url).json("admin", "init", "shop", "--admin", "root")
    rig.worker(engine := rig.engine(), token=tokens["worker"])
    admin = Shell(tmp_path, address=engine.address, token=tokens["admin"])
    admin("admin", "save-member", "bob", "--role", "approver", "--locale", "it")
    admin("admin", "save-member", "bob", "--email", "bob@example.com")
    assert re.search(r"bob +approver +bob@example.com +it", admin("admin", "members"))
    bob = Shell(
        tmp_path, address=engine.address, token=admin("admin", "add-token", "bob"), language="it"
    )
    admin("run", REFUND, "--input", '{"amount": 250}')
    [approval] = bob.json("approvals")
    assert "[permission_denied]" in admin("approve", approval["id"], status=1)
    assert "bob: approve  va bene" in bob("approve", approval["id"], "--comment", "va bene")
    until(lambda: "succeeded" in bob("runs"))
    assert catalogue("it")["step"]["trigger"] in bob("show", approval["run_id"])
    assert (bob("approvals"), approval["id"] in bob("approvals", "--all")) == ("none\n", True)
    assert "CreateToken" in admin("admin", "audit")
    assert "shop" in admin("admin", "organisations", "--token", tokens["owner"])


def test_runs_are_steered_by_flow_and_key(connected, mock):
    server = mock.endpoint(Answer(500))
    flow = chain(start=trigger(key="{{ input }}"), go=listen(), call=post(server.url))
    (connected.folder / "flow.json").write_text(MessageToJson(flow))
    connected("save", "flow.json")
    for key in "12":
        connected("run", "flow", "--input", key)
    said = connected("run", "flow", "--input", "1")
    assert "nothing was started: this is an earlier run, which has the key `1`" in said
    assert connected.json("run", "flow", "--input", "1")["started"] is False
    assert [run["key"] for run in connected.json("runs", "--key", "2")] == ["2"]
    assert "cancelled" in connected("cancel", "flow:2")
    connected("delete-run", "flow:2")
    with ThreadPoolExecutor(1) as pool:
        watching = pool.submit(connected, "run", "flow", "--input", "3", "--watch", status=1)
        until(lambda: "[3]" in connected("runs", "--state", "waiting"))
        connected("signal", "flow:3", "go", "--payload", "{}")
    assert re.search(
        r"Received the signal go.*✗ call .*\[http_status\]", watching.result(), re.DOTALL
    )
    connected("retry", "flow:3", "--skip-with", "{}")
    until(lambda: "succeeded" in connected("show", "flow:3"))
    connected("delete-flow", "flow")
    assert (connected("flows"), len(connected.json("runs", "--since", "1h"))) == ("none\n", 2)


def test_under_dev_mail_can_be_read_locally(shell):
    with shell.dev():
        shell("run", REFUND, "--input", '{"amount": 250}')
        until(lambda: len(shell.json("mail")) == 2)
        assert "to approver@localhost: Approval needed: Refund 250 EUR?" in shell("mail")


def test_several_engine_processes_share_a_port_and_stop_together(rig):
    fleet = rig.engine(processes=2, inline_delay_seconds=0.01)
    rig.worker()
    children = Path(f"/proc/{fleet.pid}/task/{fleet.pid}/children")
    until(lambda: fleet.log.read_text().count("listening") == 2)
    os.kill(int(children.read_text().split()[0]), signal.SIGKILL)
    until(lambda: fleet.log.read_text().count("listening") == 3)
    for client in (rig.client() for _ in range(4)):
        assert state(client.wait(client.run(chain(pause=delay(0.02))))) == "succeeded"
    engines = children.read_text().split()
    fleet.stop()
    assert (len(engines), any(map(is_running, engines))) == (2, False)


def test_a_service_does_not_start_beside_a_client_of_another_version(tmp_path):
    (installed := tmp_path / "ripresa_client-99.dist-info").mkdir()
    (installed / "METADATA").write_text("Name: ripresa-client\nVersion: 99\n")
    printed = Shell(tmp_path, PYTHONPATH=tmp_path)("console", status=1)
    assert "ripresa-client 99 are both installed" in printed


def test_watch_goes_on_across_a_restart_of_the_engine_and_repeats_no_step(rig, tmp_path):
    engine, client = rig.engine(), rig.client()
    run = client.run(chain(go=listen()))
    environment = Shell(tmp_path, address=engine.address, token=client.token).environment
    with subprocess.Popen(
        [RIPRESA, "watch", run.id], env=environment, stdout=subprocess.PIPE, text=True
    ) as watch:
        try:
            assert [watch.stdout.readline().split()[2] for _ in range(2)] == ["start", "go"]
            engine.restart()
            Shell(tmp_path, address=engine.address, token=client.token)("cancel", run.id)
            assert watch.stdout.read() == f"run {run.id}  flow (inline)  cancelled\n"
        finally:
            watch.kill()


def test_watch_offers_no_approval_of_a_run_that_has_ended(client, connected):
    client.cancel(run := client.run(chain(check=ask())))
    printed = connected("watch", run.id, status=1)
    assert "The run ended before this step did." in printed
    assert "ripresa approve" not in printed
