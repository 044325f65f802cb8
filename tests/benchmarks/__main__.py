import argparse
import tempfile
from pathlib import Path

from ripresa_cli.local.postgres import private_postgres
from tests.benchmarks import SUITES
from tests.support.rig import Rig


def main():
    parser = argparse.ArgumentParser(prog="make bench ARGS=")
    parser.add_argument("suites", nargs="*", help=f"of: {', '.join(SUITES)}; default all")
    parser.add_argument("--scale", type=float, default=1, help="shrinks times and counts")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, private_postgres(Path(folder)) as postgres:
        for suite in arguments.suites or SUITES:
            with Rig(postgres.url, Path(folder)) as rig:
                for name, figure in SUITES[suite].measure(rig, arguments.scale):
                    print(f"{name:60}{figure:12,.1f}", flush=True)


main()
