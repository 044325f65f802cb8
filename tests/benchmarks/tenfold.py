"""Groups, undo, branches, schedules, queues and large messages, at one size and at ten times it.

Each case sets its scene at a size, and yields what to time there, once. An action gives something
true if it has worked. A figure is the large time over the small, and its name is the rest of a
table's row: what was timed, and each size with its milliseconds.
"""

import itertools
import tempfile
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

import ripresa
from ripresa_cli.local.processes import free_port
from tests.benchmarks.side_by_side import open_shop
from tests.benchmarks.wide import many_nodes, records
from tests.support.calling_in import agent_token, serving
from tests.support.flows import (
    act,
    ask,
    chain,
    end,
    graph,
    listen,
    log,
    parallel,
    post,
    trigger,
)
from tests.support.post import PostOffice
from tests.support.senders import deliver, save_webhook
from tests.support.shell import Shell
from tests.support.site import Visitor
from tests.support.waiting import until

CASES = []


def case(large, unit):
    """Adds the function to `CASES`, with its large size."""
    return lambda function: CASES.append((function, large, unit))


def measure(rig, scale):
    stack = Stack(rig)
    for function, most, unit in CASES:
        small = max(int(most * scale) // 10, 2)
        if small > 2:
            _times(function, stack, 2)  # The first use of anything is slower.
        small_times, large_times = (_times(function, stack, size) for size in (small, 10 * small))
        for name, took in small_times.items():
            row = f"| {name} | {small:,} {unit} | {took:,.0f} | {10 * small:,} |"
            yield f"{row} {large_times[name]:,.0f} |", large_times[name] / took


def _times(function, stack, size):
    return {name: _milliseconds(action) for name, action in function(stack.anew(), size)}


def _milliseconds(action):
    began = time.perf_counter()
    assert action()
    return 1e3 * (time.perf_counter() - began)


class Stack:
    """Every service, and each way of calling them as the admin ada of one organisation."""

    def __init__(self, rig):
        self.rig, self._serial, self.office = rig, itertools.count(), PostOffice().open()
        rig.callback(self.office.close)
        address = f"127.0.0.1:{free_port()}"
        rig.up(
            smtp_url=self.office.url,
            mail_from="flows@example.com",
            mail_domains="example.com",
            console_url=f"http://{address}",
        )
        self.console = rig.console(console_address=address)
        self.shop = rig.enter_context(open_shop())

    def anew(self):
        """Moves to an empty organisation."""
        rig, address = self.rig, self.rig.engines[0].address
        self.rpc = rig.client(organisation=f"company{next(self._serial)}")
        self.python = rig.enter_context(ripresa.Client(address, self.rpc.token))
        self.folder = Path(rig.enter_context(tempfile.TemporaryDirectory()))
        self.shell = Shell(self.folder, rig.forks, address=address, token=self.rpc.token)
        self._visitor = Visitor(self.console, self.rpc.token)
        self.office.mails.clear()
        return self

    def page(self, path):
        response = self._visitor.get(path)
        assert response.status == 200
        return response.text

    def hire(self, count, **columns):
        """Approvers, by their names. The columns are SQL, as for `Rig.multiply`."""
        self.rpc.manage("SaveMember", member={"name": "m0", "roles": ["ROLE_APPROVER"]})
        self.rig.multiply("members", count, name="'m' || n", **columns)
        self.rpc.manage("DeleteMember", name="m0")
        return [f"m{n + 1}" for n in range(count)]

    def client_of(self, member):
        token = self.rpc.manage("CreateToken", member=member).secret
        return self.rig.enter_context(ripresa.Client(self.rig.engines[0].address, token))

    def succeeds(self, flow, input=None):
        return self.python.wait(self.python.run(flow, input)).state == "succeeded"


def loop(count, wires="each.body>it", concurrency=1, **nodes):
    """A flow over the list that is its input."""
    each = {"foreach": {"items": "input", "concurrency": concurrency}}
    flow = graph(f"start>each {wires}", each=each, **nodes)
    flow.limits.passes, flow.limits.visits = count, 4 * count + 9
    return flow


@case(1_000, "members")
def a_group(stack, count):
    python, group = stack.python, {"name": "all", "members": stack.hire(count)}
    yield "`SaveGroup`", lambda: stack.rpc.manage("SaveGroup", group=group)
    python.save_flow(chain(q=ask(approvers=["group:all"])))
    [first, second, *_], voter = [python.run("flow") for _ in range(50)], stack.client_of("m1")
    yield "An inbox of 50 that were asked of a group", lambda: list(voter.approvals(decidable=True))
    yield "A vote by one of a group", lambda: voter.approve(first)
    yield (
        "`ReassignApproval`, away from one of them",
        lambda: python.reassign(second, remove="m2", add="m1"),
    )


@case(5_000, "members")
def many_groups(stack, count):
    python, groups = stack.python, count // 5 + 1
    stack.rpc.manage("SaveGroup", group={"name": "g0"})
    stack.rig.multiply("groups", groups - 1, name="'g' || n")
    stack.hire(count, groups="ARRAY['g' || n / 5]")
    python.save_flow(chain(q=ask(approvers=["group:g0"])))
    voter = stack.client_of("m1")
    yield "Ask one of many groups of five", lambda: python.run("flow").state == "waiting"
    [approval] = voter.approvals(decidable=True)
    yield "The page for reassigning that", lambda: stack.page(f"/approvals/{approval.id}/reassign")
    yield "Vote on it", lambda: voter.approve(approval)
    yield "`ripresa admin groups`", lambda: stack.shell("admin", "groups")


@case(500, "members")
def mail_to_a_group(stack, count):
    members = stack.hire(count, email="n || '@example.com'")
    stack.rpc.manage("SaveGroup", group={"name": "all", "members": members})
    flow = chain(q=ask(approvers=["group:all"]))
    yield (
        "Mail a link to each of a group",
        lambda: stack.python.run(flow) and stack.office.received(count),
    )


@case(100, "addresses")
def outside_mail(stack, count):
    emails = [f"guest{n}@example.com" for n in range(count)]
    flow = chain(tell={"notify": {"emails": emails, "subject": "Hello", "body": "All is well."}})
    yield "Mail to outside addresses", lambda: stack.succeeds(flow)


@case(250, "open")
def open_approvals(stack, count):
    stack.rpc.manage("SaveGroup", group={"name": "all", "members": ["ada", *stack.hire(20)]})
    flow = loop(count, concurrency=count, it=ask(approvers=["group:all"]))
    run = stack.python.run(flow, list(range(count)))

    def decide(wait):
        stack.python.approve(wait)
        return until(lambda: not (row := stack.rig.row(run)) or row.due_in > 3_600)

    decide(run.waits[0])
    yield "Decide one of a run's approvals, until it parks", lambda: decide(run.waits[1])


@case(2_000, "passes")
def undo(stack, count):
    """They are sensitive, so the run is stored encrypted."""
    python, call = stack.python, post(stack.shop, body={"n": "{{ item }}"}, sensitive=True)
    nodes = {"it": call | {"undo": call}, "go": listen()}
    python.save_flow(loop(count, "each.body>it each.done>go", 50, **nodes))
    run = stack.rpc.when(
        python.run("flow", list(range(count))), lambda run: run.waiting.node_id == "go"
    )
    python.save_flow(loop(count, "each.body>it each.done>go go>note", 50, **nodes, note=log()))
    yield "`ripresa show`, of a run that keeps undos", lambda: stack.shell("show", run.id)
    yield "`MoveRun` of it", lambda: python.move(run.id).moved
    yield (
        "Cancel it, and undo each pass",
        lambda: python.wait(python.cancel(run.id)).state == "cancelled",
    )
    yield "`ripresa watch` of it", lambda: stack.shell("watch", run.id, status=1)


@case(250, "branches")
def branches(stack, count):
    nodes = {f"b{n}": post(stack.shop) for n in range(count)}
    wires = " ".join(f"all.branch>{id}" for id in nodes)
    stack.python.save_flow(graph(f"start>all {wires}", all=parallel(), **nodes))
    yield "A `parallel` of POSTs", lambda: stack.succeeds("flow")


@case(500, "rows")
def nested_loops(stack, count):
    inner = {"foreach": {"items": "item", "concurrency": 10}}
    flow = loop(10 * count, "each.body>inner inner.body>it", 20, inner=inner, it=post(stack.shop))
    yield (
        "Nested concurrent loops, ten POSTs a row",
        lambda: stack.succeeds(flow, [[0] * 10] * count),
    )


@case(1_000, "POSTs")
def rate(stack, count):
    limits = {"rate": "10000/1s", "concurrency": 10}
    stack.rpc.manage("SaveConnection", name="shop", origin=stack.shop.rstrip("/"), **limits)
    flow = loop(count, concurrency=50, it=post("/", connection="shop"))
    yield "Through a connection, ten at a time", lambda: stack.succeeds(flow, list(range(count)))


@case(1_000, "keys")
def queue_keys(stack, count):
    python, limits = stack.python, [{"limit": 1, "key": "{{ input }}"}, {"limit": 20}]
    holds = {"condition": {"when": "input < 20"}}
    start = trigger(concurrency=limits)
    python.save_flow(graph("start>holds holds.then>go", start=start, holds=holds, go=listen()))
    runs = [python.run("flow", n) for n in range(20 + count)]

    def go_through():
        for holder in runs[:20]:
            python.signal(holder, "go")
        return python.wait(runs[-1]).state == "succeeded"

    yield "Queued runs, each with its key, 20 at a time", go_through


@case(1_000, "kB")
def large_messages(stack, kilobytes):
    python, rows = stack.python, records(kilobytes * 850)
    python.save_flow(chain(start=trigger(event="psp"), done=end("{{ input | length }}")))
    url = save_webhook(stack.rpc, "github")
    yield "A webhook's delivery", lambda: deliver(url, "github", rows)[1] == "accepted"

    def echo(rows: list) -> list:
        return rows

    flow = chain(it=act("echo", arguments={"rows": "{{ input }}"}))
    with serving(stack.rig.engines[0], agent_token(stack.rpc), echo):
        yield "A command, its argument echoed", lambda: stack.succeeds(flow, rows)


@case(100_000, "entries")
def audit(stack, count):
    stack.rpc.manage("SaveMember", member={"name": "bob"})
    stack.rig.multiply("audit", count)
    yield "The audit log as CSV", lambda: stack.page("/admin/audit.csv").count("\r\n") > count


@case(200, "flows")
def apply(stack, count):
    for n in range(count):
        flow = many_nodes(10)
        flow.name = f"flow{n}"
        (stack.folder / f"flow{n}.yaml").write_text(ripresa.dump_flow(flow))
    yield "`ripresa apply`, all new", lambda: stack.shell("apply", ".")


@case(3_000, "ticks")
def backfill(stack, count):
    stack.python.save_flow(chain(start=trigger(cron="@hourly"), go=listen()))
    first = datetime.now(UTC) - timedelta(hours=count)
    yield "`BackfillFlow`", lambda: stack.python.backfill("flow", first)
