"""The console over HTTP, with 100,000 runs stored: its pages, and the updates to a run's page."""

import time
from datetime import UTC, datetime, timedelta
from itertools import groupby

from ripresa.v1.approval_service_pb2 import ListApprovalsRequest
from tests.benchmarks.lists import fill
from tests.benchmarks.timing import milliseconds
from tests.support.flows import ask, chain, graph, listen, log, trigger
from tests.support.senders import save_webhook
from tests.support.site import Visitor

KINDS = ("members", "groups", "tokens", "connections", "webhooks")


def measure(rig, scale):
    client, times = rig.client(rig.engine()), max(int(9 * scale), 1)
    fill(rig, client, int(100_000 * scale))
    fill_organisation(rig, client, int(100_000 * scale))
    [approval] = client.approvals.ListApprovals(ListApprovalsRequest(page_size=1)).approvals
    paths = {
        path: path
        for path in (
            "/",
            "/history",
            "/history?stuck",
            "/stand-in",
            "/runs",
            "/runs?stuck",
            "/runs?label=region=1",
            "/runs?key=7",
            "/runs/all/cancel",
            "/runs?flow=flow1&states=unfinished",
            "/runs/all/retry",
            "/runs/all/move?flow=flow1",
            "/flows",
            "/flows/hourly/schedule",
            "/flows/flow1/source",
            "/sign-in",
            *(f"/admin/{kind}{form}" for kind in KINDS for form in ("", "/new")),
            "/admin/members/edit?id=m999",
            "/admin/groups/edit?id=g49",
            "/admin/connections/edit?id=c999",
            "/admin/webhooks/remove?id=w99",
            "/admin/deliveries",
            "/admin/audit",
            "/admin/audit?subject=absent",
        )
    }
    week = f"{datetime.now(UTC) - timedelta(days=7):%Y-%m-%dT%H:%M}"
    paths["a week's backfill, counted"] = f"/flows/hourly/schedule?first={week}"
    paths["an approval"] = f"/approvals/{approval.id}"
    paths["its reassignment"] = f"/approvals/{approval.id}/reassign"
    for nodes in (3, 60, 480):
        client.save(
            chain(name := f"of{nodes}", **{f"n{n}": log() for n in range(nodes - 2)}, q=ask())
        )
        paths[f"a run of {nodes} nodes"] = f"/runs/{client.run(name).id}"
        paths[f"a flow of {nodes} nodes"] = f"/flows/{name}"
    visitor = Visitor(rig.console(), client.token)
    for name, path in paths.items():
        assert visitor.get(path).status == 200, name
        yield f"{name}, ms", milliseconds(lambda path=path: visitor.get(path), times)
    for path in ("/history.csv", "/admin/audit.csv"):
        began = time.perf_counter()
        rows = visitor.get(path).text.count("\r\n")
        yield f"{path}, rows a second", rows / (time.perf_counter() - began)
    yield from measure_approvals(client, visitor)
    yield from measure_long_run(client, visitor, int(100_000 * scale))


def fill_organisation(rig, client, entries):
    """A flow for the stored runs of each name, and more than a page of all that admins manage."""
    for number in range(97):
        client.save(chain(f"flow{number}", note=log()))
    client.save(chain("hourly", start=trigger(cron="@hourly")))
    client.manage("CreateToken", member="ada")
    client.manage("SaveConnection", name="c", origin="https://example.com")
    rig.multiply("members", 1_000, name="'m' || n")
    rig.multiply("connections", 1_000, name="'c' || n")
    rig.multiply("tokens", 1_000, id="gen_random_uuid()", hash="int4send(n)")
    members = [f"m{number + 1}" for number in range(20)]
    for number in range(100):
        client.manage("SaveGroup", group={"name": f"g{number}", "members": members})
        save_webhook(client, name=f"w{number}", scheme="standard")
    rig.multiply("audit", entries)
    rig.sql("VACUUM ANALYZE")


def measure_approvals(client, visitor):
    each = {"foreach": {"items": "input", "concurrency": 200}}
    flow = graph("start>each each.body>q", each=each, q=ask())
    flow.limits.passes = 200
    run = client.run(flow, list(range(200)))
    path = f"/runs/{run.id}"
    yield "a run with 200 approvals open, ms", milliseconds(lambda: visitor.get(path))
    updates = updates_of(visitor, run)
    client.decide(run)
    client.resume(run)
    yield "its largest update after one is decided, kB", largest_of(updates) / 1e3


def measure_long_run(client, visitor, items):
    """The run stops after each tenth of its items, so an update replaces all its newest steps."""
    flow = graph(
        "start>each each.body>note note>is_tenth is_tenth.then>pause",
        each={"foreach": {"items": "input"}},
        note=log("Item {{ item }}"),
        is_tenth={"condition": {"when": f"item % {items // 10} == 0"}},
        pause=listen(),
    )
    flow.limits.passes, flow.limits.visits = items, 3 * items + 2
    run = client.run(flow, list(range(1, items + 1)))

    def go_on():
        client.signal(run)
        assert client.resume(run) == ["parked"]

    for _ in range(8):
        go_on()
    updates = updates_of(visitor, run)
    go_on()
    size = largest_of(updates)
    path = f"/runs/{run.id}"
    text = visitor.get(path).text
    assert f"pass {items:,} of {items:,}" in text
    yield f"a run of {items:,} items, ms", milliseconds(lambda: visitor.get(path))
    yield "its page, kB", len(text) / 1e3
    yield f"its largest update after {items // 10:,} more items, kB", size / 1e3
    yield "200 steps from its middle, ms", milliseconds(lambda: visitor.get(f"{path}?from={items}"))


def updates_of(visitor, run):
    """Those after the first, which holds the whole page."""
    next(events := visitor.events(f"/runs/{run.id}/changes"))
    return events


def largest_of(updates):
    """The bytes of the largest, from the next change until the run is still again."""
    changes = next(group for is_change, group in groupby(updates, b"null\n".__ne__) if is_change)
    return max(map(len, changes))
