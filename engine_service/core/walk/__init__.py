"""The walk through a graph. It does no I/O and reads no clock.

    walk.py           `Walk`, which is all that a driver sees: start here
    turn.py           what it gives the driver each time
    continuation.py   the whole state of a walk as plain data, with bindings.py for users' values
    strands.py        the stack machine that walks one strand: visits and waits
    loops.py          its loops, and what a failure does to them
    visits.py         how a visit ends, with attempts.py for an effect's
    scheduler.py      walks every strand that can proceed
    forks.py          the strands of a `parallel` or a concurrent `foreach`
    agenda.py         the open waits, and which of them ends next
    stopping.py       halts and discards strands
    undos.py          an undo as it is kept, with undoing.py to run them
    origin.py         what its expressions know of how the run started
    stored/           a continuation as bytes, with prefixes.py for its large values
    reopen.py         makes a failed walk ready for an operator's retry
    relocation/       puts a walk on another version of its flow

Nothing outside this package changes a continuation.
"""

from engine_service.core.walk.walk import Walk as Walk
