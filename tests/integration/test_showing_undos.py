"""What was undone and what is left, in the command line and the Python client."""

import re
import threading

import ripresa
from ripresa_cli.sandbox import Sandbox
from tests.support.flows import chain, listen, post
from tests.support.mock import Answer


def undone_by(undo_server, mock):
    return post(mock.endpoint(Answer()).url) | {
        "undo": post(undo_server.url, retry={"attempts": 1})
    }


def test_a_run_says_what_it_has_undone_and_what_is_left(shell, ours, mock):
    release = mock.endpoint(Answer(400), Answer())
    refund = mock.endpoint(Answer(gate=(gate := threading.Event())))
    flow = chain(
        reserve=undone_by(release, mock), charge=undone_by(refund, mock), no={"end": {"fail": "no"}}
    )
    flow.on_failure = "ON_FAILURE_HOLD"
    run = ours.run(flow)
    assert (run.state, run.undoing, run.undos_left) == ("failed", False, 2)
    assert re.search(f"failed, 2 undos left.*ripresa undo {run.id}", shell("show", run.id), re.S)

    assert ours.undo(run).undoing
    assert "undoing, 2 undos left" in shell("runs")
    gate.set()
    ours.wait(run, timeout=30)
    watched = shell("watch", run.id, status=1)
    story = f"✓ charge.*↩ charge.*✗ reserve +undo: .*failed, 1 undo left.*ripresa retry {run.id}"
    assert re.search(story, watched, re.S)

    ours.retry(run)
    assert ours.wait(run, timeout=30).undos_left == 0
    undone = [step.node_id for step in ours.steps(run) if step.undo and not step.reason]
    assert undone == ["charge", "reserve"]
    assert "undo" not in shell("show", run.id).splitlines()[0]


def test_a_users_test_leaves_no_undo_to_call_the_next_tests_servers(shared, mock, tmp_path):
    address, refund = shared.engines[0].address, mock.endpoint(Answer())
    with (
        ripresa.Client(address, shared.owner_token) as owner,
        Sandbox(tmp_path, address, owner).organisation() as organisation,
    ):
        run = organisation.client.run(chain(charge=undone_by(refund, mock), go=listen()))
        assert run.undos_left == 1
    with ripresa.Client(address, organisation.token) as client:
        assert (client.wait(run, timeout=30).state, refund.calls) == ("cancelled", [])
