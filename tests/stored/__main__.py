import subprocess
import tempfile
import threading
from datetime import UTC, datetime, timedelta
from pathlib import Path

from ripresa_cli.local.postgres import find_binaries, private_postgres
from tests.support.flows import ask, assign, call, chain, delay, end, graph, listen, post, trigger
from tests.support.mock import Answer, Mock
from tests.support.rig import Rig


def in_a_loop(name, node):
    """So that the continuation also holds a loop, a variable, an output and a pending branch."""
    port = ".approved" if "approval" in node else ""
    return graph(
        f"start>keep keep>each each.body>it it{port}>leave start>done",
        name,
        keep=assign(n="{{ 9007199254740993 }}"),
        each={"foreach": {"items": "['é']"}},
        it=node,
        leave={"break": {}},
        done=end("{{ [run.flow, vars.n, steps.each.passes] }}"),
    )


def park(rig, mock):
    client, never = rig.client(rig.engine(inline_delay_seconds=0.001)), threading.Event()
    client.manage("SaveConnection", name="shop", origin=mock.origin)
    busy, silent = mock.endpoint(Answer(503)), mock.endpoint(Answer(gate=never))
    nodes = {
        "delay": delay(1),
        "approval": ask(),
        "signal": listen(),
        "subflow": call("delay"),
        "retry": post(busy.url.removeprefix(mock.origin), connection="shop", retry={}),
        "effect": post(silent.url.removeprefix(mock.origin), connection="shop"),
    }
    for name, node in nodes.items():
        client.save(in_a_loop(name, node))
    runs = {name: client.run(name, detach=name == "effect") for name in nodes}
    # Their deadlines will be long past when they are resumed, so these come now.
    client.decide(runs["approval"])
    client.signal(runs["signal"])
    client.run(in_a_loop("start", assign()), start_time=datetime.now(UTC) + timedelta(seconds=1))
    client.save(chain("cron", start=trigger(cron="* * * * * *")))
    silent.called()
    rig.engines[0].kill()
    never.set()


with (
    tempfile.TemporaryDirectory() as folder,
    private_postgres(Path(folder)) as postgres,
    Rig(postgres.url, Path(folder)) as rig,
    Mock() as mock,
):
    park(rig, mock)
    rig.sql("DELETE FROM ripresa.tokens")
    command = [find_binaries() / "pg_dump", "--inserts", "--no-owner", "--schema=ripresa", rig.url]
    lines = subprocess.check_output(command, text=True).splitlines()
    kept = (line for line in lines if line and not line.startswith(("--", "\\", "SET ")))
    Path(__file__).with_name("parked.sql").write_text("\n".join(kept) + "\n")
