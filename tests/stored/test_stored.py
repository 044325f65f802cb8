import subprocess
from collections import defaultdict
from pathlib import Path

import psycopg
import pytest

from ripresa.names import short_names
from ripresa.v1.continuation_pb2 import WaitKind
from ripresa_cli.local.postgres import find_binaries
from tests.support.client import state
from tests.support.flows import ask, chain, end, output
from tests.support.mock import Endpoint, Mock
from tests.support.rig import Rig


@pytest.mark.parametrize(
    "dump", sorted(Path(__file__).parent.glob("*.sql")), ids=lambda path: path.stem
)
def test_runs_that_an_earlier_version_parked_all_go_on(postgres, tmp_path, dump):
    def restore(url):
        with psycopg.connect(url) as connection:
            connection.execute(dump.read_bytes())

    with Rig(postgres.url, tmp_path, restore) as rig, Mock() as mock:
        kinds = {kind for (kind,) in rig.sql("SELECT kind FROM ripresa.waits")}
        # Every kind that the release had.
        by_name = short_names(WaitKind.DESCRIPTOR)[1]
        assert kinds == {name for name in by_name if by_name[name] <= WaitKind.WAIT_KIND_START}
        mock.endpoints = defaultdict(lambda: Endpoint("", ()))
        client = rig.client(rig.engine(claim_seconds=2))
        client.manage("SaveConnection", name="shop", origin=mock.origin)
        runs = client.list_runs()
        rig.worker(claim_seconds=2)
        for run in runs:
            expected = {} if run.flow == "cron" else [run.flow, 9007199254740993, 1]
            assert output(client.wait(run)) == expected
            assert [step.position for step in client.steps(run.id)] == list(
                range(1 if run.flow == "cron" else 6)
            )


def test_a_parked_run_and_its_approval_come_through_pg_dump_and_pg_restore(rig, postgres, tmp_path):
    before, binaries = rig.client(rig.engine()), find_binaries()
    before.save(chain(q=ask("a\0é"), done=end("{{ input }}")))
    run = before.run("flow", 2**70, request_id="r")
    archive = subprocess.check_output([binaries / "pg_dump", "--format=custom", rig.url])

    def restore(url):
        subprocess.run(
            [binaries / "pg_restore", "--exit-on-error", "--dbname", url], input=archive, check=True
        )

    (tmp_path / "copy").mkdir()
    with Rig(postgres.url, tmp_path / "copy", restore) as copy:
        copy.up()
        after = copy.client(token=before.token)
        assert (after.run("flow", 2**70, request_id="r"), after.approval(run)) == (
            run,
            before.approval(run),
        )
        after.decide(run)
        assert (output(after.wait(run)), state(before.get(run))) == (2**70, "waiting")
