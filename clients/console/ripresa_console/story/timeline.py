"""The list of steps: each pass and branch under its own heading, however they were interleaved."""

from collections.abc import Iterator
from itertools import groupby
from typing import NamedTuple

from ripresa import Step
from ripresa_console.story.passes import PassName, PassNames, Place, place_of


class Heading(NamedTuple):
    name: PassName
    depth: int
    # Of the first step under it.
    position: int


class Gap(NamedTuple):
    """Steps that were not read."""

    start: int
    end: int


def timeline(
    steps: list[Step], total: int, names: PassNames
) -> Iterator[tuple[str, Step | Heading | Gap]]:
    """Each line with its kind. The steps are in order."""
    expected = 0
    # Within a stretch with no gap, positions and indexes in the list differ by the same amount.
    for _, numbered in groupby(enumerate(steps), lambda each: each[1].position - each[0]):
        stretch = [step for _, step in numbered]
        if stretch[0].position > expected:
            yield "gap", Gap(expected, stretch[0].position)
        yield from _with_headings(_by_pass(stretch), names)
        expected = stretch[-1].position + 1
    if total > expected:
        yield "gap", Gap(expected, total)


def _by_pass(steps: list[Step]) -> list[Step]:
    # Where each loop stands: at its own step or, if that was not read, at the first in its body.
    anchors: dict[tuple[Place, str], int] = {}
    keys = {}
    for step in steps:
        place, position = place_of(step), step.position
        anchors[place, step.node_id] = position
        around = [
            (anchors.setdefault((place[:depth], id), position), index)
            for depth, (id, index) in enumerate(place)
        ]
        keys[position] = [*around, (position, -1)]
    return sorted(steps, key=lambda step: keys[step.position])


def _with_headings(steps: list[Step], names: PassNames) -> Iterator[tuple[str, Step | Heading]]:
    before: Place = ()
    for step in steps:
        place = place_of(step)
        for depth in range(1, len(place) + 1):
            if place[:depth] != before[:depth]:
                yield "heading", Heading(names.innermost(place[:depth]), depth, step.position)
        yield "step", step
        before = place
