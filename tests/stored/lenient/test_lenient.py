"""A stricter check applies on save. What was stored before it still loads and runs."""

from functools import partial
from pathlib import Path

import psycopg
import pytest

from engine_service.core import needs
from engine_service.core.graph import compile_graph
from tests.stored.lenient.flows import LENIENT, PARKED
from tests.support import walking
from tests.support.client import refused
from tests.support.flows import output, validate
from tests.support.rig import Rig


def answer(_, need):
    if isinstance(need, needs.Question):
        return walking.verdict("approved")
    return needs.Reply({"status": 200, "headers": {}, "body": {}}, {})


@pytest.mark.parametrize(("spec", "expected"), LENIENT, ids=range(len(LENIENT)))
def test_a_graph_that_is_refused_on_save_runs_as_stored(spec, expected, monkeypatch):
    assert validate(spec).errors
    monkeypatch.setattr(walking, "compile_graph", partial(compile_graph, is_stored=True))
    assert walking.walk(spec, answer=answer, reload=True).output == expected


def test_runs_parked_on_such_graphs_go_on(postgres, tmp_path):
    def restore(url):
        with psycopg.connect(url) as connection:
            connection.execute(Path(__file__).with_name("parked.sql").read_bytes())

    with Rig(postgres.url, tmp_path, restore) as rig:
        client = rig.up()
        assert {run.flow: output(client.wait(run)) for run in client.list_runs()} == {
            "approval": ["nobody", "tomorrow", False],
            "signal": "heard",
        }
        assert all(validate(spec).errors for spec in PARKED)
        # A new run of the stored version has its formats checked, in the input and in the form.
        with refused("INVALID_ARGUMENT", "input_invalid"):
            client.run("approval", {"by": "nobody", "title": "Go?"})
        run = client.run("approval", {"by": "ada@example.com", "title": "Go?"})
        with refused("INVALID_ARGUMENT", "form_invalid"):
            client.decide(run, form_json='{"day": "tomorrow"}')
        client.decide(run, form_json='{"day": "2030-01-31"}')
        assert output(client.wait(run)) == ["ada@example.com", "2030-01-31", False]
