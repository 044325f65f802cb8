import argparse
import sys
import tempfile
from pathlib import Path

from tests.chaos.storm import play

parser = argparse.ArgumentParser(prog="make chaos ARGS=")
for name, default in (("seed", 1), ("runs", 10_000), ("faults", 100)):
    parser.add_argument(f"--{name}", type=int, default=default)
with tempfile.TemporaryDirectory() as folder:
    violations, summary = play(Path(folder), **vars(parser.parse_args()))
print(*violations[:50], f"{summary}: {len(violations)} violations", sep="\n")
sys.exit(bool(violations))
