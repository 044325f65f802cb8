"""What a flow may say of queues, overlap and back-off, and a connection of its rate."""

from datetime import UTC, datetime, timedelta

import pytest

from engine_service.core.faults import Fault
from engine_service.core.graph import compile_graph
from engine_service.core.nodes.fields import bare_scope
from engine_service.core.outcomes import Outcome, bad_status
from engine_service.core.rates import read_rate
from engine_service.core.schedule import Schedule, read_zone
from ripresa.names import word
from tests.support.flows import chain, post, trigger, validate


def keyed(limit, key="{{ input.a }}"):
    return {"limit": limit, "key": key}


@pytest.mark.parametrize(
    ("fields", "field", "reason"),
    [
        ({"concurrency": [{}]}, "concurrency[0].limit", "value_out_of_range"),
        (
            {"concurrency": [{"limit": 2}, keyed(10_001)]},
            "concurrency[1].limit",
            "value_out_of_range",
        ),
        ({"concurrency": [{"limit": 1}] * 2}, "concurrency", "value_out_of_range"),
        ({"concurrency": [keyed(1)] * 4}, "concurrency", "value_out_of_range"),
        ({"concurrency": [keyed(1, "{{ run.id }}")]}, "concurrency[0].key", "reference_unknown"),
        ({"concurrency": [keyed(1)], "cron": "@daily"}, "concurrency", "field_conflict"),
        ({"overlap": "OVERLAP_ALLOW"}, "overlap", "field_conflict"),
    ],
)
def test_a_mistake_is_named_at_its_field(fields, field, reason):
    found = validate(chain(start=trigger(**fields)))
    assert [(each.field, word(each, "reason")) for each in found] == [(f"trigger.{field}", reason)]


def test_the_narrowest_key_is_passed_first_and_the_whole_flows_limit_last():
    limits = [{"limit": 1}, keyed(5, "{{ input.region }}"), keyed(2, "{{ input.customer }}")]
    concurrency = compile_graph(chain(start=trigger(concurrency=limits))).trigger.concurrency
    queues = concurrency.queues({"region": "eu", "customer": 7})
    assert [(each.key, each.limit) for each in queues] == [("7", 2), ("eu", 5), ("", 1)]


def test_the_pause_stops_growing_but_a_server_may_ask_for_more():
    retry = {"attempts": 100, "backoff": "1s", "max_backoff": "5s"}
    node = compile_graph(chain(send=post("https://example.com", retry=retry))).nodes["send"]

    def pause(failures, retry_after=0):
        fault = bad_status(503, "", {}, timedelta(seconds=retry_after))
        return node.visit(bare_scope()).pause_after(fault, Outcome.UNKNOWN, failures).seconds

    assert [pause(1), pause(3), pause(4), pause(99), pause(4, retry_after=60)] == [1, 4, 5, 5, 60]


@pytest.mark.parametrize(
    ("text", "written"),
    [("5/s", "5/s"), (" 60 / minute", "60/m"), ("20/10s", "20/10s"), ("9/1.5h", "9/1h30m")],
)
def test_a_rate_is_written_so_that_it_reads_the_same(text, written):
    assert (str(read_rate(text)), read_rate(written)) == (written, read_rate(text))


@pytest.mark.parametrize("text", ["5", "5/", "/s", "0/s", "1.5/s", "5/2d", "5/M", "5/1", "10001/s"])
def test_what_is_no_rate(text):
    with pytest.raises(Fault, match="rate"):
        read_rate(text)


def test_a_span_of_ticks_includes_both_ends_and_follows_the_clocks():
    nightly = Schedule("30 2 * * *", read_zone("Europe/Rome"))
    first, last = datetime(2030, 3, 30, 1, 30, tzinfo=UTC), datetime(2030, 4, 1, 0, 30, tzinfo=UTC)
    assert nightly.ticks_between(first, last, 9) == [
        first,
        datetime(2030, 3, 31, 1, tzinfo=UTC),
        last,
    ]
    assert nightly.ticks_between(first, last, 1) == [first]
