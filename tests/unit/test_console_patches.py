"""The patches that keep a run's page up to date."""

from hypothesis import given
from hypothesis import strategies as st

from ripresa_console.patches import patch

LINES = st.lists(st.sampled_from(["", "a", "b", "c", "d"]))


@given(LINES, LINES)
def test_a_patch_makes_the_new_lines_of_the_old(old, new):
    pieces = ([each] if isinstance(each, str) else old[slice(*each)] for each in patch(old, new))
    assert [line for piece in pieces for line in piece] == new


def test_one_changed_line_among_many_takes_three_pieces():
    old = list(map(str, range(1_000)))
    assert patch(old, [*old[:500], "new", *old[501:]]) == [[0, 500], "new", [501, 1_000]]
