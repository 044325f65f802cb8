"""A run that holds its undos, from the command line and from Python."""

import pytest

import ripresa
from ripresa.v1.graph_pb2 import ON_FAILURE_HOLD
from tests.support.flows import chain, post
from tests.support.shell import Shell


def test_held_undos_are_run_or_given_up(shared, organisation, mock, tmp_path):
    address, token = shared.engines[0].address, shared.token(organisation=organisation)
    shell, refunds = Shell(tmp_path, address=address, token=token), mock.endpoint()
    flow = chain(
        charge=post(mock.endpoint().url) | {"undo": post(refunds.url)}, no={"end": {"fail": "no"}}
    )
    flow.on_failure = ON_FAILURE_HOLD
    with ripresa.Client(address, token=token) as client:
        first, second, third, fourth = (client.wait(client.run(flow)) for _ in range(4))
        assert first.id in shell("undo", first.id)
        client.undo(second)
        for run in (first, second):
            assert client.wait(run).state == "failed"
        assert len(refunds.calls) == 2

        with pytest.raises(ripresa.Conflict, match="undo"):
            client.delete_run(third)
        client.delete_run(third, skip_undo=True)
        shell("delete-run", fourth.id, "--skip-undo")
        assert ({run.id for run in client.runs()}, len(refunds.calls)) == ({first.id, second.id}, 2)
