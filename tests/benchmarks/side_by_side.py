"""Runs every contender in turn, round after round, and compares the medians."""

import contextlib
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from ripresa_cli.local.processes import Process, free_port
from ripresa_cli.local.stack import wait_until_listening
from tests.benchmarks.chart import draw
from tests.benchmarks.contest import BY_H2LOAD
from tests.support.rig import new_database
from tests.support.shell import ROOT

PEERS = ROOT / ".venv" / "peers" / "bin" / "python"
CONTENDERS = {
    "Ripresa, async client": (sys.executable, "with_ripresa", ""),
    "Ripresa, plain RPCs": (sys.executable, "with_ripresa", "plain"),
    "Ripresa, mail and approvers": (sys.executable, "with_ripresa", "approvers"),
    "Ripresa, one process": (sys.executable, "with_ripresa", "h2load"),
    "Ripresa, two processes": (sys.executable, "with_ripresa", "two processes"),
    "Restate, TypeScript": (PEERS, "peers.with_restate", "typescript"),
    "Restate, Python": (PEERS, "peers.with_restate", ""),
    "DBOS in the caller's process": (PEERS, "peers.with_dbos", ""),
    "DBOS behind HTTP": (PEERS, "peers.with_dbos", "http"),
    "Absurd": (PEERS, "peers.with_absurd", ""),
}
RATES = ["logic", "effects", "subflow", "approval", "timers", "fan-out", "commands"]
LATENCIES = ["logic p50", "effects p50", "approval p50", "commands p50"]
LATENCIES += ["logic p99", "slow effects p99"]
OTHER_WAITS = ["approval with mail", "approval by one of 50", "approval in storage"]
# As multiples of the best peer.
GOALS = dict(zip(RATES, [4, 2, 5, 2, 3, 2, 2], strict=True))
GOALS |= dict(zip(BY_H2LOAD, [2, 1.5], strict=True))


@contextlib.contextmanager
def open_shop():
    """The mock that effects call, as its URL."""
    shop = Process([sys.executable, Path(__file__).with_name("shop.py"), str(port := free_port())])
    try:
        wait_until_listening(f"127.0.0.1:{port}", shop)
        yield f"http://127.0.0.1:{port}/"
    finally:
        shop.kill()


def one_round(name, server_url, scale, only=""):
    python, module, variant = CONTENDERS[name]
    with open_shop() as shop, tempfile.TemporaryDirectory() as folder:
        options = {
            "database-url": new_database(server_url),
            "folder": folder,
            "shop": shop,
            "variant": variant,
            "scale": scale,
            "only": only,
        }
        command = [python, "-m", f"tests.benchmarks.{module}"]
        command += [f"--{option}={value}" for option, value in options.items()]
        return json.loads(subprocess.check_output(command, cwd=ROOT, timeout=600).splitlines()[-1])


def _offline(*arguments):
    as_oneself = ["--user", "--map-current-user", "--keep-caps"] * bool(os.geteuid())
    command = ["unshare", *as_oneself, "--net", sys.executable, "-m", "tests.benchmarks.offline"]
    return json.loads(subprocess.check_output([*command, *map(str, arguments)], cwd=ROOT))


def compare(server_url, settings):
    rounds = {
        name: [] for name in CONTENDERS if name.startswith(tuple(settings.contenders.split(";")))
    }
    if not shutil.which("h2load"):
        sys.exit("The contest needs h2load, which Debian has in the package nghttp2-client.")
    is_installed = (PEERS.parents[1] / "installed").exists()
    if not is_installed and any(CONTENDERS[name][0] == PEERS for name in rounds):
        subprocess.check_call([Path(__file__).parent / "peers" / "install", PEERS.parents[1]])
    for _ in range(settings.rounds):
        for name, done in rounds.items():
            play = _offline if name.startswith("Restate") else one_round
            done.append(play(name, server_url, settings.scale, settings.only))
            print(name, {key: round(value, 1) for key, value in done[-1].items()}, file=sys.stderr)
    medians = {
        name: {key: statistics.median(each[key] for each in done) for key in done[0]}
        for name, done in rounds.items()
    }
    _table("A second", RATES, medians, 0, _ratios(RATES, medians))
    _table("A second", BY_H2LOAD, medians, 0, _ratios(BY_H2LOAD, medians))
    _table("Milliseconds", LATENCIES, medians, 1)
    _table("A second", [*OTHER_WAITS, "timers in memory"], medians, 0)
    _table("Milliseconds", [f"{name} p50" for name in OTHER_WAITS], medians, 1)
    settings.chart.write_text(draw(RATES, medians))
    print(f"\nThe chart is in {settings.chart}.")


def _ratios(keys, medians):
    ours = {name: figures for name, figures in medians.items() if name.startswith("Ripresa")}
    peers = [figures for name, figures in medians.items() if name not in ours]
    best = {key: max((each.get(key, 0) for each in peers), default=0) for key in keys}
    ratios = {
        f"{name.removeprefix('Ripresa, ')} ÷ the best peer": {
            key: figures[key] / best[key] for key in keys if best[key] and key in figures
        }
        for name, figures in ours.items()
    }
    return {name[0].upper() + name[1:]: row for name, row in ratios.items()} | {"The goal": GOALS}


def _table(title, keys, rows, decimals, ratios=None):
    """In Markdown, as docs/performance.md has it. A row with none of these figures is left out."""
    print(f"\n| {title} | {' | '.join(keys)} |\n|---|{'--:|' * len(keys)}")
    for section, form in ((rows, f",.{decimals}f"), (ratios or {}, ".1f")):
        for name, figures in section.items():
            cells = [format(figures[key], form) if key in figures else "" for key in keys]
            if any(cells):
                print(f"| {name} | {' | '.join(cells)} |")
