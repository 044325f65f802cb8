"""The flows in `examples/`: their own tests, and then for real against the example agent."""

import asyncio
import email.policy
import json
import runpy
import sys
import threading
from collections import defaultdict
from contextlib import ExitStack
from datetime import UTC
from zoneinfo import ZoneInfo

import pytest

import ripresa
from ripresa.files.flow import FlowFile
from ripresa_cli.local.processes import Process
from tests.support.calling_in import agent_token
from tests.support.client import reason, refused, state
from tests.support.flows import act, chain, end, output
from tests.support.mock import Answer, Endpoint, Mock
from tests.support.rig import clean_environment
from tests.support.shell import ROOT, Shell

EXAMPLES = ROOT / "examples"
TESTS = sorted(EXAMPLES.glob("*.test.yaml"))
FLOWS = sorted(set(EXAMPLES.glob("*.yaml")).difference(TESTS))


@pytest.fixture
def cloud(rig, client):
    """Starts the example agent, and gives a function that has it carry out one command."""

    def carry_out(command, **arguments):
        flow = chain(do=act(command, "cloud", arguments=arguments), done=end("{{ steps.do }}"))
        run = client.wait(client.run(flow))
        return run.failure.message or output(run)

    settings = {"address": rig.engines[0].address, "token": agent_token(client, "cloud")}
    agent = Process([sys.executable, EXAMPLES / "agent.py"], env=clean_environment(**settings))
    yield carry_out
    agent.kill()


@pytest.fixture
def client(rig, tmp_path):
    """Of an engine that holds every example, and writes its mail to the test's folder."""
    rig.up(smtp_url=tmp_path.as_uri(), mail_from="ripresa@example.com")
    client = rig.client(member="billing", email="billing@example.com")
    for name in ("finance", "board"):
        client.manage("SaveGroup", group={"name": name})
    for path in FLOWS:
        client.save(FlowFile.read(path).graph)
    return client


def subjects(folder):
    return [
        email.message_from_bytes(path.read_bytes(), policy=email.policy.default)["subject"]
        for path in sorted(folder.glob("[0-9]*.eml"))
    ]


def provision(client, cloud, size):
    run = client.run("provision", {"name": "web-1", "size": size, "poll_every": "0.01s"})
    assert cloud("list_servers") == {"ids": []}
    client.decide(run)
    return client.wait(run)


def test_the_flows_have_no_findings(tmp_path):
    reports = Shell(tmp_path).json("validate", *FLOWS)
    assert [report["findings"] for report in reports] == [[] for _ in FLOWS]


def test_each_flow_has_tests_that_take_every_wire(tmp_path):
    reports = Shell(tmp_path).json("test", *TESTS)
    assert {each["flow"]: each["untaken"] for each in reports} == {path.stem: [] for path in FLOWS}


def test_the_agent_does_the_work_once_for_each_key():
    commands = runpy.run_path(EXAMPLES / "agent.py")
    made = [
        asyncio.run(commands["create_server"]("web", "small", ripresa.Call(key))) for key in "aab"
    ]
    assert [each["id"] for each in made] == ["srv-1", "srv-1", "srv-2"]
    assert asyncio.run(commands["list_servers"]()) == {"ids": ["srv-1", "srv-2"]}


def test_the_agent_refuses_what_it_cannot_do(cloud):
    assert "UNIMPLEMENTED" in cloud("reboot")
    assert cloud("get_server", id="srv-9").endswith("FAILED_PRECONDITION: no server srv-9")
    assert "INVALID_ARGUMENT" in cloud("get_server")


def test_an_approved_server_is_created_and_polled_until_ready(client, cloud, tmp_path):
    run = provision(client, cloud, "small")
    assert json.loads(run.output_json) == {"id": "srv-1"}
    assert client.visits(run).count("check") == 3
    assert cloud("list_servers") == {"ids": ["srv-1"]}
    assert subjects(tmp_path) == ["Approval needed: Create web-1 (small)?"]


def test_a_server_that_fails_to_boot_is_deleted(client, cloud):
    run = provision(client, cloud, "huge")
    assert reason(run) == "ended_with_failure"
    last = [(step.node_id, step.undo) for step in client.steps(run.id)][-3:]
    assert last == [("is_ready", False), ("give_up", False), ("create", True)]
    assert cloud("list_servers") == {"ids": []}


def test_payment_finds_the_invoices_one_run_and_ends_it(client, tmp_path):
    invoice = {"invoice": "INV-7", "amount": 120, "contact": "billing"}
    run, again = client.run("dunning", invoice), client.start("dunning", invoice)
    assert (again.run.id, again.started) == (run.id, False)
    client.signal(None, "paid", {"reference": "TX-1"}, flow="dunning", key="INV-7")
    output = json.loads(client.wait(run).output_json)
    assert output == {"reminders": 1, "payment": {"reference": "TX-1"}}
    assert subjects(tmp_path) == ["Reminder 1: invoice INV-7"]


def test_an_unpaid_invoice_gets_three_reminders(client, tmp_path):
    invoice = {"invoice": "INV-8", "amount": 9, "contact": "billing", "remind_every": "0.05s"}
    assert reason(client.wait(client.run("dunning", invoice))) == "ended_with_failure"
    assert subjects(tmp_path) == [f"Reminder {number}: invoice INV-8" for number in (1, 2, 3)]


def test_the_nightly_job_is_scheduled_in_its_time_zone(client):
    [run] = client.list_runs(flow="nightly", states=["RUN_STATE_WAITING"])
    tick = run.waiting.wake_time.ToDatetime(UTC).astimezone(ZoneInfo("Europe/Rome"))
    # On the night when the clocks skip 02:30, it fires as soon as they have.
    assert f"{tick:%H:%M}" in ("02:30", "03:00")


def test_the_nightly_job_takes_each_snapshot_in_a_child(client, cloud):
    for name in ("web", "db"):
        cloud("create_server", name=name, size="small")
    run = client.wait(client.run("nightly"))
    assert json.loads(run.output_json) == {"taken": ["web-3", "db-4"], "missed": []}
    children = client.list_runs(parent_run_id=run.id)
    assert [(child.flow, state(child)) for child in children] == [("snapshot", "succeeded")] * 2
    with refused("FAILED_PRECONDITION", "subflow_only"):
        client.run("snapshot", {"id": "srv-1"})


def serve(client, stack, name, answer):
    """Saves a connection to a server of its own, which gives this answer at every path."""
    server = stack.enter_context(Mock())
    server.endpoints = defaultdict(lambda: endpoint)
    endpoint = Endpoint(server.origin, [answer])
    client.manage("SaveConnection", name=name, origin=server.origin)
    return endpoint


def test_the_three_carriers_are_asked_at_once(client):
    # No carrier answers until all three have been asked.
    together = threading.Barrier(3, timeout=30)

    def answering(answer):
        return lambda _: (together.wait(), answer)[1]

    with ExitStack() as stack:
        serve(client, stack, "road", answering(Answer(body={"price": 18})))
        serve(client, stack, "rail", answering(Answer(503)))
        serve(client, stack, "air", answering(Answer(body={"price": 41})))
        run = client.wait(client.run("quotes", {"postcode": "20121", "kilos": 12}))
    assert output(run) == {"best": {"carrier": "road", "price": 18}, "unanswered": 1}


def test_the_sync_copies_each_contact_once_and_ten_at_a_time(client):
    # More than a loop may make by default. Reads are answered only in full groups of ten.
    ids, together = list(range(250)), threading.Barrier(10, timeout=30)
    places = threading.Semaphore(10)

    def crm(call):
        if call.target.endswith("/ids"):
            return Answer(body=ids)
        assert places.acquire(blocking=False)
        together.wait()
        places.release()
        id = int(call.target.rpartition("/")[2])
        return Answer(404) if id == 7 else Answer(body={"email": f"{id}@example.com"})

    with ExitStack() as stack:
        serve(client, stack, "crm", crm)
        mailing = serve(client, stack, "mailing", Answer())
        run = client.wait(client.run("sync"))
    assert output(run) == {"copied": 249, "failed": [7]}
    assert sorted(
        (call.target, json.loads(call.body)["email"]) for call in mailing.calls
    ) == sorted((f"/members/{id}", f"{id}@example.com") for id in ids if id != 7)


def test_the_sync_has_room_for_thousands_of_contacts(tmp_path):
    mocks = {
        "list": {"output": {"status": 200, "body": list(range(3_000))}},
        "read": {"output": {"status": 200, "body": {"email": "a@example.com"}}, "after": "1s"},
        "write": {"output": {"status": 200}, "after": "1s"},
    }
    expect = {"output": {"copied": 3_000, "failed": []}, "elapsed": "10m"}
    case = {"name": "3,000 contacts", "mocks": mocks, "expect": expect}
    suite = {"flows": [str(EXAMPLES / "sync.yaml")], "cases": [case]}
    (tmp_path / "large.json").write_text(json.dumps(suite))
    assert Shell(tmp_path)("test", "large.json").endswith("1 passed, 0 failed\n")


def test_a_cancelled_order_is_refunded_and_its_stock_is_freed(client):
    with ExitStack() as stack:
        stock = serve(client, stack, "stock", Answer())
        pay = serve(client, stack, "pay", Answer(201, {"id": "ch_1"}))
        run = client.run("order", {"id": "A-7", "skus": ["mug", "lamp"], "amount": 40})
        client.cancel(run)
        assert state(client.wait(run)) == "cancelled"
    calls = sorted([*stock.calls, *pay.calls], key=lambda call: call.time)
    assert [f"{call.method} {call.target}" for call in calls] == [
        *("PUT /holds/A-7/mug", "PUT /holds/A-7/lamp", "POST /charges"),
        *("POST /charges/ch_1/refund", "DELETE /holds/A-7/lamp", "DELETE /holds/A-7/mug"),
    ]
