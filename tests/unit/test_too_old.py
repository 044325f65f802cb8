"""The worker knows an engine that is too old by its words. These tests keep the words."""

from datetime import timedelta

import pytest

from engine_service.core.faults import Fault
from engine_service.core.graph import compile_graph
from engine_service.core.walk import stored
from gateway_worker.upgrades import HandedBack, engine_is_too_old
from ripresa.v1.continuation_pb2 import Continuation
from tests.support.flows import chain

UNKNOWN_FIELD = b"\xf8\x3e\x01"  # Number 1007.


def refusal(read, *arguments, **options):
    with pytest.raises(Fault) as caught:
        read(*arguments, **options)
    return caught.value.message


def test_a_newer_format_or_kind_of_node_means_that_the_engine_is_too_old():
    assert engine_is_too_old(refusal(stored.parse, Continuation(format=99).SerializeToString()))
    newer = chain(new={})
    newer.nodes[1].MergeFromString(UNKNOWN_FIELD)
    assert engine_is_too_old(refusal(compile_graph, newer, is_stored=True))


def test_damage_does_not():
    assert not engine_is_too_old(refusal(stored.parse, b""))
    assert not engine_is_too_old(refusal(stored.parse, b"\xff"))
    assert not engine_is_too_old(refusal(compile_graph, chain(new={}), is_stored=True))


def test_a_runs_pauses_grow_to_five_seconds_and_start_again_once_it_has_moved():
    runs = HandedBack()
    seconds = [runs.add("a").total_seconds() for _ in range(20)]
    assert (seconds[:3], seconds[-1]) == ([0.1, 0.15, 0.225], 5)
    runs.forget("a")
    assert runs.add("a") == runs.add("b") == timedelta(seconds=0.1)
