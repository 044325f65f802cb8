import argparse
import sys
import tempfile
from pathlib import Path

from tests.chaos import limits, storm

parser = argparse.ArgumentParser(prog="make chaos ARGS=")
for name, default in (("seed", 1), ("runs", 10_000), ("faults", 100)):
    parser.add_argument(f"--{name}", type=int, default=default)
parser.add_argument("--limits", action="store_true", help="storm queues and rates instead")
settings = vars(parser.parse_args())
play = limits.play if settings.pop("limits") else storm.play
with tempfile.TemporaryDirectory() as folder:
    violations, summary = play(Path(folder), **settings)
print(*violations[:50], f"{summary}: {len(violations)} violations", sep="\n")
sys.exit(bool(violations))
