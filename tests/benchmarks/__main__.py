import argparse
import tempfile
from pathlib import Path

from ripresa_cli.local.postgres import private_postgres
from tests.benchmarks import side_by_side
from tests.benchmarks.suites import SUITES
from tests.support.rig import Rig


def main():
    parser = argparse.ArgumentParser(prog="make bench ARGS=")
    parser.add_argument("suites", nargs="*", help=f"peers (the default), {', '.join(SUITES)}")
    parser.add_argument("--scale", type=float, default=1, help="shrinks times and counts")
    parser.add_argument("--rounds", type=int, default=3, help="for peers")
    parser.add_argument("--contenders", default="", help="for peers: only names that start so")
    parser.add_argument("--only", default="", help="for peers: only these workloads")
    parser.add_argument("--chart", type=Path, default=Path(".venv/bench.svg"), help="for peers")
    settings = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, private_postgres(Path(folder)) as postgres:
        for suite in settings.suites or ["peers"]:
            if suite == "peers":
                side_by_side.compare(postgres.url, settings)
                continue
            with Rig(postgres.url, Path(folder)) as rig:
                for name, figure in SUITES[suite].measure(rig, settings.scale):
                    print(f"{name:72}{figure:12,.1f}", flush=True)


main()
