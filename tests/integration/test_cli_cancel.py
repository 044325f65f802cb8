"""What `ripresa cancel` says of a run that has undos to run."""

from tests.support.flows import ask, chain, post
from tests.support.mock import Answer


def test_cancel_does_not_ask_for_a_decision_that_it_has_withdrawn(shell, ours, mock):
    url = mock.endpoint(Answer()).url
    run = ours.run(chain(charge=post(url) | {"undo": post(url)}, sign_off=ask()))
    [line] = shell("cancel", run.id).splitlines()
    assert line.endswith("undoing, 1 undo left")
    assert ours.wait(run, timeout=30).state == "cancelled"
    assert ours.get_approval(run).outcome == "withdrawn"
