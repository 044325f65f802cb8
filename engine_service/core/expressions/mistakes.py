"""What can be seen to be wrong before any run, from the types that each part can give.

Each check raises a `Fault`, and only if no input could make the part right.
"""

from datetime import UTC, datetime
from itertools import product

from msgspec import UNSET

from engine_service.core import limits
from engine_service.core.expressions.operators import COMPARISONS, Binary
from engine_service.core.expressions.parts import Kinds, Part
from engine_service.core.expressions.scope import Scope, TooMuchWork, failed
from engine_service.core.faults import Fault, quote
from engine_service.core.values import CONTAINERS, NUMBERS, TYPE_NAMES, Json

# The types that most operators take come first, so the first try mostly succeeds.
_SAMPLES: dict[type, Json] = {
    int: 1,
    str: "a",
    list: [],
    dict: {},
    float: 1.0,
    bool: True,
    type(None): None,
}
_OPERATOR_WORK = 4 * limits.KIB


def trial_scope(work: int) -> Scope:
    """For evaluating what reads no name. It is allowed only so much work."""
    return Scope(None, {}, {}, {}, datetime.min.replace(tzinfo=UTC), work=limits.VISIT_WORK - work)


def describe_kinds(kinds: Kinds) -> str:
    return " or ".join(dict.fromkeys(name for kind, name in TYPE_NAMES.items() if kind in kinds))


def check_operator(operator: Binary, left: Part, right: Part) -> None:
    """Tries it on a sample of each type that its operands can have."""
    if operator in (COMPARISONS["eq"], COMPARISONS["ne"]):
        return _check_equality(left.kinds, right.kinds)
    faults = []
    for pair in product(_samples(left), _samples(right)):
        try:
            operator(trial_scope(_OPERATOR_WORK), *pair)
        except TooMuchWork:
            return None
        except Fault as fault:
            # Beside text, whoever wrote it most likely had more text in mind.
            faults.append((not type(pair[0]) is type(pair[1]) is str, fault))
        else:
            return None
    if faults:
        raise min(faults, key=lambda each: each[0])[1]
    return None


def _samples(part: Part) -> list[Json]:
    if part.value is not UNSET and type(part.value) not in (list, dict):
        return [part.value]
    return [sample for kind, sample in _SAMPLES.items() if kind in part.kinds]


def _check_equality(left: Kinds, right: Kinds) -> None:
    are_numbers = not left.isdisjoint(NUMBERS) and not right.isdisjoint(NUMBERS)
    if left.isdisjoint(right) and not are_numbers:
        raise failed(
            f"{describe_kinds(left)} never equals {describe_kinds(right)}: nothing is converted"
        )


def check_path(container: Part, keys: list[Part]) -> None:
    for key in keys:
        if key.kinds.issubset(CONTAINERS):
            raise failed("a key must be text, and an index a whole number")
    key = keys[0]
    if not container.kinds.isdisjoint({dict, list, str} if int in key.kinds else {dict}):
        return
    if key.value in ("length", "size", "count"):
        hint = "; write `| length`"
    elif list in container.kinds:
        hint = "; take an item with `first`, or go through them with `each`"
    else:
        hint = "; a part of a time is written like `now | date('%Y')`" * (str in container.kinds)
    shown = "keys" if key.value is UNSET else quote(str(key.value))
    raise failed(f"{describe_kinds(container.kinds)} has no {shown}{hint}")
