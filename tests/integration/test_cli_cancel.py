"""What is said of a cancelled run that has undos to run."""

from tests.support.flows import ask, chain, post
from tests.support.mock import Answer


def test_cancel_does_not_ask_for_a_decision_that_it_has_withdrawn(shell, ours, mock):
    url = mock.endpoint(Answer()).url
    run = ours.run(chain(charge=post(url) | {"undo": post(url)}, sign_off=ask()))
    [line] = shell("cancel", run.id).splitlines()
    assert line.endswith("undoing, 1 undo left")
    assert ours.wait(run, timeout=30).state == "cancelled"
    assert ours.get_approval(run).outcome == "withdrawn"


def test_a_cancelled_run_lists_no_decision_while_it_waits_for_a_worker(rig, mock):
    client, url = rig.client(rig.engine()), mock.endpoint(Answer()).url
    run = client.run(chain(charge=post(url) | {"undo": post(url)}, sign_off=ask()))
    client.cancel(run)
    run = client.get(run)
    assert (run.undoing, run.HasField("waiting"), list(run.waits)) == (True, False, [])
