"""How many entries share a statement, when they come one in each round of the event loop."""

import asyncio
import time

import pytest

from engine_service.store import grouping


class Recorder:
    """A database that answers at once, so that nothing gathers merely because it is slow."""

    def __init__(self):
        self.sizes = []

    async def fetch(self, statement, rows, blobs):
        self.sizes.append(rows.obj.count(b",") + 1)
        return []


@pytest.fixture(autouse=True)
def no_hurry(monkeypatch):
    """So that a stall of the machine cannot end a gathering."""
    monkeypatch.setattr(grouping, "_LONGEST_GATHERING_SECONDS", 60)
    monkeypatch.setattr(grouping, "_LONGEST_GAP_SECONDS", 60)


def sizes_of_a_trickle(first, count):
    async def trickle():
        statement = grouping.GroupedStatement(database := Recorder(), "")
        await asyncio.gather(*map(statement.submit, range(first)))
        answers = []
        for item in range(count):
            answers.append(statement.submit_together([item], 0))
            time.sleep(0.000_1)  # noqa: ASYNC251
            await asyncio.sleep(0)
        await asyncio.gather(*answers)
        return database.sizes

    return asyncio.run(trickle())


def test_a_busy_engine_gathers_a_crowd_and_sends_the_rest_once_it_is_idle():
    # Enough is 24, and one more comes in the round that it takes to notice.
    assert sizes_of_a_trickle(first=2, count=30) == [2, 25, 5]


def test_a_busy_engine_stops_gathering_once_no_more_come(monkeypatch):
    monkeypatch.setattr(grouping, "_LONGEST_GAP_SECONDS", 0.002)

    async def rounds_of_other_work():
        statement, rounds = grouping.GroupedStatement(Recorder(), ""), 0
        await asyncio.gather(*map(statement.submit, range(2)))
        answer = statement.submit_together([0], 0)
        while not answer.done() and (rounds := rounds + 1) < 100:
            time.sleep(0.001)  # noqa: ASYNC251
            await asyncio.sleep(0)
        return rounds

    assert asyncio.run(rounds_of_other_work()) < 10


def test_a_lone_caller_does_not_wait_for_company():
    assert sizes_of_a_trickle(first=1, count=3) == [1, 1, 1, 1]
