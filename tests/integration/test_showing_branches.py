"""Runs with branches and long loops, in the command line and the Python client."""

import os
import pty
import re
import subprocess

import pytest

import ripresa
from tests.support.flows import ask, assign, delay, graph, listen, trigger
from tests.support.shell import RIPRESA
from tests.support.waiting import until


def orders():
    """Asks for an approval of each item, all at once."""
    return graph(
        "start>each each.body>sign_off",
        start=trigger(key="may"),
        each={"foreach": {"items": "input", "concurrency": 50, "tolerate": 1}},
        sign_off=ask("Order {{ item }}?"),
    )


def long_loop():
    """A pass whose item is 0 fails, and one whose item is 2 waits for a signal."""
    flow = graph(
        "start>each each.body>divide divide>is_two is_two.then>go",
        each={"foreach": {"items": "input", "tolerate": 1}},
        divide=assign(share="{{ 10 / item }}"),
        is_two={"condition": {"when": "item == 2"}},
        go=listen(),
    )
    flow.limits.passes, flow.limits.visits = 1_000, 5_000
    return flow


def test_every_wait_is_shown_and_can_be_decided_by_itself(shell, ours):
    ours.save_flow(orders())
    started = shell("run", "flow", "--input", list(range(12)))
    assert (started.count("ripresa approve "), "and 2 more: ripresa show" in started) == (10, True)
    assert re.search("at sign_off.*, waiting for a decision", shell("runs"))

    shown = shell("show", "flow:may")
    waits = dict(re.findall(r"in each\[(\d+)\], waiting for a .*: ripresa approve (\S+)", shown))
    assert sorted(map(int, waits)) == list(range(12))
    assert "0 of 12 done" in shown
    assert "approved: Order 7?" in shell("approve", waits["7"])
    ours.reject(waits["3"])
    ours.run(
        {
            "nodes": [{"id": "s", "trigger": {}}, {"id": "a", **ask("Another run's")}],
            "wires": [{"source": "s", "target": "a"}],
        }
    )
    until(lambda: len(ours.get_run(ripresa.Key("flow", "may")).waits) == 10)
    listed = shell("approvals", "--run", "flow:may", "--limit", 10)
    assert sorted(re.findall(r"pending: (.*)", listed)) == sorted(
        f"Order {n}?" for n in range(12) if n not in (3, 7)
    )
    assert "there are more" not in listed
    assert "there are more than these 10" in shell("approvals", "--limit", 10)
    shown = shell("show", "flow:may")
    assert re.search(r"✗ sign_off +each\[3\]: .*\[approval_rejected\]", shown)
    assert "███░░░░░░░░░░░░░░░░░ 2 of 12 done, 1 failed" in shown


def test_the_client_never_guesses_which_approval_is_meant(ours):
    run = ours.run(orders(), ["a", "b"])
    with pytest.raises(ValueError, match="waits for 2 approvals"):
        ours.approve(run)
    [second] = [wait for wait in run.waits if wait.passes[0].index == 1]
    assert ours.approve(second).title == "Order b?"
    until(lambda: len(ours.get_run(run).waits) == 1)
    loop, waiting = ours.steps(run, only_open=True)
    assert (loop.progress.succeeded, loop.progress.total, waiting.progress) == (1, 2, None)
    assert repr(waiting.passes) == "[Pass(node_id='each', index=0)]"
    assert ours.approve(ours.get_run(run)).title == "Order a?"
    assert ours.wait(run, timeout=30).state == "succeeded"


def test_a_signal_wins_a_race_and_the_losers_are_shown_as_stopped(shell, ours):
    flow = graph(
        "start>race race.branch>late race.branch>sign_off race.branch>go",
        race={"parallel": {"need": 1}},
        late=delay("1h"),
        sign_off=ask(),
        go=listen(),
    )
    run = ours.run(flow)
    assert run.waits[0].kind == "delay"
    assert ours.get_approval(run).title == "Go ahead?"
    assert "pending: Go ahead?" in shell("show", run.id)
    shell("signal", run.id, "go")
    watched = shell("watch", run.id)
    for line in (r"- late +race\[0\]", r"- sign_off +race\[1\]", r"✓ go +race\[2\]", "succeeded"):
        assert re.search(line, watched)
    assert {step.node_id for step in ours.steps(run) if step.stopped} == {"late", "sign_off"}


def test_a_long_run_is_shown_in_short(shell, ours):
    run = ours.run(long_loop(), [1] * 250 + [0] + [1] * 49)
    [last] = ours.steps(run, start=-1)
    assert last.position == 600

    shown = shell("show", run.id)
    assert len(shown.splitlines()) < 50
    for part in ("✓ start", "300 of 300 done, 1 failed", "⋮ 561 more", "each[299]"):
        assert part in shown
    assert shell("show", run.id, "--all").count("each[") == 599
    assert len(shell.json("show", run.id)["steps"]) == 601

    watched = shell("watch", run.id)
    assert watched.count("each[") == 201
    assert re.search(r"✗ divide +each\[250\]", watched)
    assert shell("watch", run.id, "--all").count("each[") == 599


def test_in_a_terminal_the_progress_bar_is_drawn_in_place(shell, ours):
    run = ours.run(long_loop(), [1] * 15 + [2] + [1] * 4)
    screen, terminal = pty.openpty()
    command, printed = [RIPRESA, "watch", run.id], b""
    with subprocess.Popen(command, env=shell.environment, stdout=terminal) as watching:
        while b"15 of 20 done, now at 2\x1b[?7h" not in printed:
            printed += os.read(screen, 1 << 16)
        ours.cancel(run)
        while not re.search(rb"\(inline\)  cancelled", printed):
            printed += os.read(screen, 1 << 16)
    os.close(screen)
    os.close(terminal)
    assert watching.returncode == 1
    assert printed.rpartition(b"\x1b[?7h")[2].startswith(b"\r\x1b[K")
