"""Every RPC and command, by itself, on small and large inputs. In milliseconds."""

import itertools
import json
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import ripresa
from ripresa.v1 import admin_service_pb2 as admin
from ripresa.v1.engine_service_pb2 import RunRequest, SimulateRequest
from tests.benchmarks.timing import milliseconds
from tests.support.flows import ask, assign, chain, delay, end, graph, listen, log, trigger
from tests.support.shell import ROOT, Shell

_serial = itertools.count()


def many_nodes(count):
    """No two of its expressions are alike, nor like an earlier graph's, so no cache helps."""
    first, nodes, wires = next(_serial) * 10_000, {}, ["start>n0"]
    for n in range(count - 1):
        is_branch = n % 2 == 1
        when = {"condition": {"when": f"vars.n > {first + n} and input.on"}}
        nodes[f"n{n}"] = (
            when if is_branch else assign(n=f"{{{{ input.n | default(0) * {first + n} }}}}")
        )
        wires.append(f"n{n}{'.then' * is_branch}>n{n + 1}")
    return graph(" ".join(wires[:-1]), "large", **nodes)


def records(size):
    return [{"id": n, "name": f"customer {n:08}", "tags": ["a", "b"]} for n in range(size // 58)]


def measure(rig, scale):
    token, times = rig.up(inline_delay_seconds=0.001).token, max(int(9 * scale), 1)
    client = rig.enter_context(ripresa.Client(rig.engines[0].address, token))
    for timings in (_payloads, _visits, _graphs, _others, _engines, _commands):
        for name, action in timings(client, rig, scale):
            yield name, milliseconds(action, times)
    yield from _crowds(client, scale)


def _payloads(client, rig, scale):
    client.save_flow(chain("echo", keep=assign(v="{{ input }}"), done=end("{{ vars.v }}")))
    client.save_flow(
        chain("park", keep=assign(v="{{ input }}"), go=listen(), done=end("{{ steps.go }}"))
    )
    for size in (1_000, int(100_000 * scale), int(1_000_000 * scale)):
        payload = records(size)
        run = client.run("echo", payload)
        assert run.output == payload

        def park(payload=payload):
            client.signal(run := client.run("park", payload), "go", payload)
            assert client.wait(run).state == "succeeded"

        yield f"Run, {size:,} bytes in and out", lambda p=payload: client.run("echo", p)
        yield f"GetRun, {size:,} bytes", lambda run=run: client.get_run(run)
        yield f"Run, SignalRun and WaitRun, {size:,} bytes", park


def _visits(client, rig, scale):
    for visits in (50, 500):
        flow = chain("long", **{f"n{n}": log("{{ input }} " + str(n)) for n in range(visits - 1)})
        client.save_flow(flow)
        run = client.run("long")
        assert len(list(client.steps(run))) == visits
        yield f"Run, {visits} visits", lambda: client.run("long")
        yield f"ListSteps, {visits} steps", lambda run=run: list(client.steps(run))
        yield f"WatchRun, {visits} steps", lambda run=run: list(client.watch(run))
        yield f"Simulate, {visits} visits", lambda f=flow: client.call(SimulateRequest(graphs=[f]))
    for passes in (10, 100):
        flow = graph(
            "start>again again.body>pause", again={"repeat": {"times": passes}}, pause=delay(0.002)
        )
        yield (
            f"a loop that parks for 2 ms on each of {passes} passes",
            lambda f=flow: client.wait(client.run(f)).result(),
        )


def _graphs(client, rig, scale):
    for nodes in (200, max(int(2_000 * scale), 3)):
        fresh = [many_nodes(nodes) for _ in range(2 * max(int(9 * scale), 1) + 2)]
        yield f"Validate, {nodes:,} nodes", lambda fresh=fresh: client.validate(fresh.pop())
        yield f"SaveFlow, {nodes:,} nodes", lambda fresh=fresh: client.save_flow(fresh.pop())
        yield f"GetFlow, {nodes:,} nodes", lambda: client.get_flow("large")
        yield f"Run, a saved flow of {nodes:,} nodes", lambda: client.run("large").result()


def _others(client, rig, scale):
    client.save_flow(chain("ask", start=trigger(event="e"), q=ask()))
    client.save_flow(chain("fail", no={"end": {"fail": "no"}}))
    parked = [client.run("ask") for _ in range(30)]
    failed = [client.run("fail") for _ in range(10)]
    yield "GetApproval", lambda: client.get_approval(parked[0])
    yield "Decide", lambda: client.approve(parked.pop())
    yield "CancelRun", lambda: client.cancel(parked.pop())
    yield "DeleteRun", lambda: client.delete_run(parked.pop())
    yield "RetryRun", lambda: client.retry(failed.pop())
    yield "FireEvent", lambda: client.fire("e")
    yield "SaveMember", lambda: client.call(admin.SaveMemberRequest(member={"name": "bob"}))
    yield "CreateToken", lambda: client.call(admin.CreateTokenRequest(member="bob"))
    yield (
        "SaveConnection",
        lambda: client.call(admin.SaveConnectionRequest(name="c", origin="http://h")),
    )
    yield "ListAuditEntries", lambda: client.call(admin.ListAuditEntriesRequest())


def _engines(client, rig, scale):
    """The worker calls only the first engine."""
    other = rig.enter_context(ripresa.Client(rig.engine().address, rig.token()))
    for name, caller in {"this": client, "another": other}.items():
        parked = [client.run("ask") for _ in range(10)]

        def finish(caller=caller, parked=parked):
            caller.approve(run := parked.pop())
            assert caller.wait(run).state == "succeeded"

        yield f"Decide and WaitRun, resumed on {name} engine", finish


def _commands(client, rig, scale):
    folder = Path(rig.enter_context(tempfile.TemporaryDirectory()))
    shell = Shell(folder, rig.forks, address=client.address, token=rig.token())
    size = int(1_000_000 * scale)
    (folder / "large.json").write_text(json.dumps(records(size), separators=(",", ":")))
    for name, arguments in {
        "run": ["run", "echo"],
        f"run, {size:,} bytes": ["run", "echo", "--input", "@large.json"],
        "save": ["save", ROOT / "examples" / "refund.yaml"],
        "show, 500 steps": ["show", client.run("long").id],
        "runs": ["runs"],
        "approvals": ["approvals"],
    }.items():
        yield f"ripresa {name}", lambda a=arguments: shell(*a)


def _crowds(client, scale):
    names = [f"flow{n}" for n in range(max(int(10_000 * scale), 1))]
    with ThreadPoolExecutor(4) as pool:
        list(
            pool.map(
                lambda name: client.save_flow(chain(name, a=assign(n=f"{{{{ '{name}' }}}}"))), names
            )
        )
    in_turn = itertools.cycle(names)
    for name in names:
        client.run(name)
    yield (
        f"Run, {len(names):,} flows in turn",
        milliseconds(lambda: client.run(next(in_turn)), len(names) // 10 + 1),
    )
    yield f"ListFlows, all {len(names):,}", milliseconds(lambda: list(client.flows()), 1)

    heavy = RunRequest(
        flow="echo", input_json=json.dumps(records(1_000_000), separators=(",", ":"))
    )
    large, stop = many_nodes(max(int(2_000 * scale), 3)), threading.Event()
    for name, nuisance in {
        "nothing": lambda: stop.wait(0.1),
        "runs of 1,000,000 bytes": lambda: client.call(heavy),
        f"Validate of {len(large.nodes):,} nodes": lambda: client.validate(large),
    }.items():
        stop.clear()
        with ThreadPoolExecutor(1) as pool:
            pool.submit(_repeat, nuisance, stop)
            figure = milliseconds(lambda: client.run(names[0]), max(int(200 * scale), 1))
            stop.set()
        yield f"a small Run beside {name}", figure


def _repeat(action, stop):
    while not stop.is_set():
        action()
