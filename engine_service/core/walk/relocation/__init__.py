"""Puts a run on another version of its flow, or finds why that would strand it. This is `MoveRun`.

A continuation's stack holds the old version's wires, so it cannot simply be carried over. Instead
the new version is walked from its trigger with nothing visited for real: each node that the run has
been through leaves by the port that its step recorded. When that walk comes to the node at which
the run stands, its stack is the one that a run of the new version would have there.

    history.py     what is needed of the run's steps
    layout.py      where a graph's nodes stand, and what leads to what
    retracing.py   that walk, for one pass of one body
    outputs.py     which outputs the run takes along
    ahead.py       which nodes it may still come to
    reads.py       whether it will have all that those read
    order.py       whether it would miss any work, or do any twice
    open_visits.py what may change in a node that the run is in the middle of
    relocation.py  takes every strand through all of these: start here
"""

from engine_service.core.walk.relocation.history import History
from engine_service.core.walk.relocation.relocation import Relocation

__all__ = ["History", "Relocation"]
