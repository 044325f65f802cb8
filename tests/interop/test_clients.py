"""The API from Go, TypeScript and grpcurl. `tests/interop/install` installs what this needs."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import grpc
import pytest

from ripresa.v1.run_pb2 import RUN_STATE_CANCELLED, RUN_STATE_FAILED, RUN_STATE_SUCCEEDED
from ripresa_cli.local.processes import free_port
from tests.support.calling_in import agent_token
from tests.support.flows import act, ask, assign, chain, end, listen, output, post
from tests.support.mock import Answer
from tests.support.rig import clean_environment
from tests.support.shell import ROOT, Shell

VENV = Path(sys.executable).parents[1]
PATH = os.pathsep.join([str(VENV / "bin"), os.environ["PATH"], str(VENV / "grpcurl/bin")])


def bash(script, folder=ROOT, environment=None, **settings):
    done = subprocess.run(
        ["bash", "-euc", script],
        cwd=folder,
        env=(environment or clean_environment(**settings)) | {"PATH": PATH},
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def shell_blocks(markdown):
    return re.findall(r"^```sh\n(.*?)^```", markdown, re.DOTALL | re.MULTILINE)


@pytest.fixture(scope="module")
def generated():
    bash("buf generate")


@pytest.fixture
def caller(shared, client):
    return {"address": shared.engines[0].address, "token": client.token}


def test_the_go_example(generated, caller, tmp_path):
    # Debian's Go libraries are a GOPATH, so nothing is downloaded.
    package = shutil.copytree(ROOT / "clients/go", tmp_path / "src/ripresa.example/client")
    assert bash("gofmt -l main.go agent", package) == ""
    bash("go build -o example", package, GO111MODULE="off", GOPATH=f"{tmp_path}:/usr/share/gocode")
    assert bash("./example", package, **caller).splitlines() == [
        "saved: hello-go version 1",
        "started: RUN_STATE_WAITING at ask",
        "decided: APPROVAL_OUTCOME_APPROVED",
        'ended: RUN_STATE_SUCCEEDED {"refunded":900}',
        "refused: NotFound REASON_FLOW_NOT_FOUND",
    ]


def test_the_typescript_example(generated, caller):
    package = ROOT / "clients/typescript"
    bash("node_modules/.bin/tsc", package)
    assert bash("node dist/example.js", package, **caller).splitlines() == [
        "saved: hello-typescript version 1",
        "started: WAITING at ask",
        "decided: APPROVED",
        'ended: SUCCEEDED {"refunded":900}',
        "refused: NotFound REASON_FLOW_NOT_FOUND",
    ]


def greets(command, shared, client):
    """Has an example agent succeed, fail, and stop when it is asked to."""
    settings = {"address": shared.engines[0].address, "token": agent_token(client)}
    flow = chain(do=act("{{ input }}", arguments={"name": "Zoë"}), done=end("{{ steps.do }}"))
    with subprocess.Popen(command, env=clean_environment(**settings)) as agent:
        try:
            assert output(client.wait(client.run(flow, "greet"))) == {"greeting": "Hello, Zoë"}
            assert "UNIMPLEMENTED" in client.wait(client.run(flow, "wave")).failure.message
            agent.terminate()
            assert agent.wait(30) == 0
        finally:
            agent.kill()


def test_the_go_agent(generated, shared, client, tmp_path):
    package = shutil.copytree(ROOT / "clients/go", tmp_path / "src/ripresa.example/client")
    go = {"GO111MODULE": "off", "GOPATH": f"{tmp_path}:/usr/share/gocode"}
    bash("go build -o example ./agent", package, **go)
    greets([package / "example"], shared, client)


def test_the_typescript_agent(generated, shared, client):
    package = ROOT / "clients/typescript"
    bash("node_modules/.bin/tsc", package)
    greets(["node", package / "dist/agent.js"], shared, client)


def test_the_readme_starts_a_run_with_grpcurl(tmp_path):
    (block,) = (b for b in shell_blocks((ROOT / "README.md").read_text()) if "grpcurl" in b)
    shell = Shell(tmp_path)
    with shell.dev():
        shell("save", ROOT / "examples/refund.yaml")
        run = json.loads(bash(block, environment=shell.environment))["run"]
        assert run["state"] == "RUN_STATE_SUCCEEDED"
        assert json.loads(run["output_json"]) == {"refunded": 40}
        assert run["id"] in shell("runs", "--json")


def runbook():
    """The definition of `call`, the lines that use it, and the other lines."""
    definition, *blocks = shell_blocks((ROOT / "docs/how-to/runbook.md").read_text())
    lines = [line for block in blocks for line in block.splitlines()]
    calls = [line for line in lines if line.startswith("call ")]
    return definition, calls, [line for line in lines if line not in calls]


def test_the_runbooks_incidents_go_as_written(shared, organisation, client, mock, tmp_path):
    token = shared.token("olga", ["operator"], organisation)
    shell, lines = Shell(tmp_path, address=shared.engines[0].address, token=token), runbook()[2]

    def follow(start, status=0):
        line = lines.pop(0)
        assert line.startswith(start)
        return shell(*line.split()[1:], status=status)

    def order(total, **more):
        return chain("order", first=listen("a"), total=assign(n=total), **more, last=listen("b"))

    client.save(order(1))
    client.save(order("{{ input.n }}"))
    parked, failed, too_far = (client.run("order", input) for input in ({}, {}, {"n": 1}))
    for run, node in ((failed, ""), (too_far, "last")):
        client.signal(run, "a")
        client.when(run, lambda now, it=node: now.failure.reason or it == now.waiting.node_id != "")
    client.save(order(3, check=ask()))
    assert "2 would be moved, 1 refused" in follow("ripresa move", status=1)
    assert f"{failed.id}  order v3  retried" in follow("ripresa retry")
    assert f"{parked.id}  order v3  moved" in follow("ripresa move", status=1)
    assert too_far.id in follow("ripresa runs")
    assert f"{too_far.id}  order v2  cancelled" in follow("ripresa cancel")

    server = mock.endpoint(Answer(503), Answer())
    victim = client.run(chain(send=post(server.url)))
    assert victim.id in follow("ripresa runs")
    assert "1 retried" in follow("ripresa retry")
    assert client.wait(victim).state == RUN_STATE_SUCCEEDED
    assert follow("ripresa retry --stuck") == "0 runs match\n"
    assert lines == []


def test_the_runbook_works_as_written(rig):
    definition, lines, _ = runbook()
    untried = set(lines)
    client = rig.up()
    operator = {"address": rig.engines[0].address, "token": rig.token("olga", ["operator"])}

    def follow(words, run=None):
        (line,) = (line for line in lines if re.search(words, line))
        untried.discard(line)
        return json.loads(bash(definition + line, RUN=run.id if run else "", **operator))

    healthy, stuck = client.run(chain(sign_off=ask())), client.run(chain(go=listen()))
    with rig.breaking(stuck):
        client.signal(stuck)
        client.when(stuck, lambda now: now.waiting.attempts)
    # Nothing listens there, so the effect fails.
    create = post(f"http://127.0.0.1:{free_port()}", retry={"attempts": 1})
    failed = client.wait(client.run(chain(create=create, done=end("{{ steps.create.body.id }}"))))
    assert failed.state == RUN_STATE_FAILED

    assert [run["id"] for run in follow("ListRuns.*overdue_by")["runs"]] == [stuck.id]
    assert [run["id"] for run in follow("ListRuns.*FAILED")["runs"]] == [failed.id]
    assert follow("GetRun", stuck)["run"]["waiting"]["attempts"] == 1
    assert [step["node_id"] for step in follow("ListSteps", failed)["steps"]] == ["start", "create"]

    follow("RetryRun(?!.*(skip_with|fresh_key))", stuck)
    assert client.wait(stuck, seconds=20).state == RUN_STATE_SUCCEEDED
    follow("RetryRun.*fresh_key", failed)
    assert client.wait(failed).state == RUN_STATE_FAILED
    follow("RetryRun.*skip_with", failed)
    assert output(client.wait(failed)) == 9
    follow("CancelRun", healthy)
    assert client.get(healthy).state == RUN_STATE_CANCELLED
    follow("DeleteRun", healthy)
    with pytest.raises(grpc.RpcError) as gone:
        client.get(healthy)
    assert gone.value.code() == grpc.StatusCode.NOT_FOUND
    assert not untried
