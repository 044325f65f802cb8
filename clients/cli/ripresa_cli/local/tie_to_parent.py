"""Runs a program, as another user if asked, and has it sent a signal when its parent dies.

    python tie_to_parent.py PARENT SIGNAL [UID:GID] PROGRAM ARGUMENT...

It is a program of its own because the parent has gRPC's threads, and so may not run Python between
fork and exec.
"""

import ctypes
import os
import signal
import sys

_PR_SET_PDEATHSIG = 1

if __name__ == "__main__":
    parent, number, account, *command = sys.argv[1:]
    if account:
        user, group = map(int, account.split(":"))
        os.setgroups([])
        os.setgid(group)
        os.setuid(user)
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, int(number))
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    if os.getppid() == int(parent):
        os.execv(command[0], command)
