from datetime import UTC, datetime

import pytest

from engine_service.core.faults import Fault
from engine_service.core.graph import compile_graph
from engine_service.core.walk import stored
from engine_service.core.walk.continuation import Continuation
from tests.support.flows import chain


def test_a_continuation_with_an_impossible_time_is_called_unreadable():
    graph, now = compile_graph(chain()), datetime(2027, 1, 1, tzinfo=UTC)
    message = stored.as_message(Continuation.fresh(graph, now, now))
    message.wait.until_time.seconds = 2**60
    with pytest.raises(Fault, match="cannot read the continuation"):
        stored.load(message.SerializeToString(), graph)
