import os
import re
import statistics
import time
from pathlib import Path

import psutil


def milliseconds(action, times=9):
    """The median time of an action, after one go to warm up."""
    taken = []
    for _ in range(times + 1):
        began = time.perf_counter()
        action()
        taken.append(time.perf_counter() - began)
    return 1e3 * statistics.median(taken[1:])


def cpu_seconds(pid):
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def resident_megabytes(pid):
    return int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 1e6


def peak_megabytes(pid):
    """With its subprocesses."""
    processes = [pid, *(child.pid for child in psutil.Process(pid).children())]
    statuses = (Path(f"/proc/{each}/status").read_text() for each in processes)
    return sum(int(re.search(r"VmHWM:\s*(\d+)", status)[1]) for status in statuses) * 1.024e-3


def id_at(time, n="n"):
    """SQL for a version 7 id at a time."""
    digits = f"lpad(to_hex((extract(epoch FROM {time}) * 1000)::bigint), 12, '0')"
    return f"({digits} || '70008' || lpad(to_hex({n}), 15, '0'))::uuid"


def wal_bytes(rig):
    """All that the server has written to its log so far."""
    return rig.sql("SELECT (pg_current_wal_lsn() - '0/0')::bigint")[0][0]
