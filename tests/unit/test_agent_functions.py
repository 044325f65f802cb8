"""A Python function as a command: its arguments, its result and its failures."""

import asyncio
import json
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import date
from decimal import Decimal

import pytest

import ripresa
from ripresa.agents.functions import Function


def outcome(function, context=None, /, **arguments):
    with ThreadPoolExecutor(1) as threads:
        run = Function("f", function).run(json.dumps(arguments), context or ripresa.Call(), threads)
        result = asyncio.run(run)
    if result.HasField("failure"):
        return f"{result.failure.code}: {result.failure.message}"
    return json.loads(result.result_json or "{}")


@dataclass
class Line:
    price: Decimal
    count: int = 1


def bill(lines: list[Line], due: "date", call: ripresa.Call, note: str | None = None):
    total = sum(line.price * line.count for line in lines)
    return {"total": total, "year": due.year, "key": call.idempotency_key, "note": note}


def test_arguments_become_what_their_annotations_say():
    lines = [{"price": 0.1, "count": 3}, {"price": "2"}]
    assert outcome(bill, ripresa.Call("k"), lines=lines, due="2030-01-31") == {
        "total": 2.3,
        "year": 2030,
        "key": "k",
        "note": None,
    }


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"lines": []}, "the argument `due` is missing"),
        ({"due": "soon"}, "the argument `due`: Invalid RFC3339"),
        ({"lines": [{"price": 1, "count": "3"}]}, "got `str` - at `$[0].count`"),
        ({"line": []}, "there is no argument `line`; it takes lines, due, note"),
        ({"call": 1}, "there is no argument `call`"),
    ],
)
def test_wrong_arguments_are_refused_by_name(arguments, words):
    said = outcome(bill, **arguments)
    assert said.startswith("INVALID_ARGUMENT: ")
    assert words in said


def test_other_arguments_go_to_kwargs():
    async def total(**counts: int):
        return sum(counts.values())

    assert outcome(total, a=1, b=2) == 3
    assert outcome(total, a=1.5).startswith("INVALID_ARGUMENT")


@pytest.mark.parametrize(
    ("error", "expected"),
    [
        (ValueError("no ink"), "UNKNOWN: ValueError: no ink"),
        (ValueError("\ud800"), "UNKNOWN: ValueError: ?"),
        (StopIteration(), "UNKNOWN: RuntimeError: the function raised StopIteration"),
        (BaseException("out of time"), "UNKNOWN: BaseException: out of time"),
        (ripresa.Refuse("no such order"), "FAILED_PRECONDITION: no such order"),
        (ripresa.TryAgain("busy", after=3), "UNAVAILABLE: busy"),
    ],
)
def test_an_exception_is_a_failure_with_its_message(error, expected, caplog):
    caplog.set_level("CRITICAL")  # xdist cannot pass on a log that holds a lone surrogate.

    def fail():
        raise error

    assert outcome(fail) == expected


def test_an_exit_or_a_result_that_is_no_json_fails_only_its_command():
    assert outcome(lambda: sys.exit(3)) == "UNKNOWN: SystemExit: 3"
    assert "the result.pdf is bytes" in outcome(lambda: {"pdf": b""})


def test_a_function_that_stops_early_has_not_succeeded():
    (call := ripresa.Call()).cancel()
    assert outcome(lambda: "all done", call) == "all done"
    assert outcome(lambda call: call.cancelled and "half done", call).startswith("CANCELLED")


def test_what_cannot_be_a_command_is_refused_at_once():
    agent = ripresa.Agent()
    with pytest.raises(ValueError, match="has no command"):
        agent.serve()
    with pytest.raises(TypeError, match="arguments come by name"):
        agent.command(lambda *_: None)
    assert agent.command(name="invoice.bill")(bill) is bill
    with pytest.raises(ValueError, match="already a command"):
        agent.command(bill, name="invoice.bill")
    with pytest.raises(ValueError, match="the limit is 4 KiB"):
        ripresa.Call().progress("x" * 5_000)
