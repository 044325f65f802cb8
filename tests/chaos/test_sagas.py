"""The check of undos can fail. Each case is a ledger that a faulty engine would leave."""

from types import SimpleNamespace

import pytest

from tests.chaos.sagas import Entry, check_order

CANCELLED = SimpleNamespace(flow="saga", outcome="cancelled", reason=None)


def violations(requests, had_faults=False):
    """`requests` come in turn, each as `verb:effect:key`."""
    ledger = {"do": {}, "undo": {}}
    for time, request in enumerate(requests.split()):
        verb, effect, key = request.split(":")
        ledger[verb].setdefault(effect, []).append(Entry(key, time, b"", is_accepted=True))
    return list(check_order(CANCELLED, **ledger, had_faults=had_faults))


@pytest.mark.parametrize(
    ("requests", "violation"),
    [
        ("do:1:a do:3:b undo:3:c", "['1'] are left standing, not []"),
        ("do:1:a do:3:b undo:1:c undo:3:d", "1 was undone before 3"),
        ("do:1:a undo:1:b undo:1:c", "undo 1 was sent under several keys, or with several bodies"),
        ("do:1:a undo:1:a", "key a was used twice"),
    ],
)
def test_no_fault_excuses_these(requests, violation):
    assert violations(requests, had_faults=True) == [violation]


@pytest.mark.parametrize("requests", ["do:1:a undo:1:b undo:1:b", "do:1:a undo:3:b undo:1:c"])
def test_only_a_fault_excuses_a_repeat_or_the_undo_of_an_effect_that_never_came(requests):
    assert (len(violations(requests)), violations(requests, had_faults=True)) == (1, [])
