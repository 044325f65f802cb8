"""Evaluates an expression by itself, outside any run."""

import pytest

from engine_service.core.expressions import Missing, Scope, expression
from engine_service.core.faults import Fault, short_name
from engine_service.core.values import encode
from tests.support.walking import START


def scope_of(input=None, steps=None):
    return Scope(input, {}, steps or {}, {"id": "r", "flow": "f"}, START)


def value_of(source, input=None, steps=None):
    return expression(source).evaluate(scope_of(input, steps))


def assert_gives(source, expected, input=None):
    """Down to `true` against 1 and 1 against 1.0. Nothing in it may be refused on save."""
    assert expression(source).mistakes == ()
    value = value_of(source, input)
    assert type(value) is Missing if expected is Missing else encode(value) == encode(expected)


def failure_of(source, input=None, steps=None):
    """As `reason: message`."""
    with pytest.raises(Fault) as raised:
        value_of(source, input, steps)
    return f"{short_name(raised.value.reason)}: {raised.value.message}"
