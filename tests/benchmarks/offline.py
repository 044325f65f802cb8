"""Plays one round inside a network namespace that has only loopback, as `unshare --net` makes.

Restate looks for its newest release on the internet at every start, and has no setting against it.
"""

import fcntl
import json
import socket
import struct
import sys

from tests.benchmarks.side_by_side import one_round

SIOCSIFFLAGS, IFF_UP = 0x8914, 1


if __name__ == "__main__":
    with socket.socket() as handle:
        fcntl.ioctl(handle, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
    name, server_url, scale, only = sys.argv[1:]
    print(json.dumps(one_round(name, server_url, float(scale), only)))
