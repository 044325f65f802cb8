"""No expression, duration or file can take unbounded time or memory."""

import subprocess
import sys

from tests.support.shell import ROOT


def test_the_readers_survive_fuzzing_under_a_cap_on_memory_and_cpu():
    command = [sys.executable, "-m", "tests.support.fuzz"]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-3000:]
    counts = [int(count) for count in done.stdout.split()]
    assert len(counts) == 6
    assert min(counts) > 20, "each reader should both accept and refuse some of the inputs"
