"""A trigger's `concurrency`: the queues that a run must pass before it begins.

A run passes them in stages, and keeps its places while it waits for the next. The narrowest comes
first, so the runs that wait behind a full key take up no place that another key could use. A queue
is known by its stage and its key, and so stays the same queue when its template is reworded.
"""

import hashlib
from collections.abc import Callable, Sequence

from msgspec import Struct

from engine_service.core.expressions import Scope
from engine_service.core.faults import Fault
from engine_service.core.nodes.fields import Fields, bare_scope
from engine_service.core.values import Json
from ripresa.v1.graph_pb2 import ConcurrencyLimit
from ripresa.v1.reason_pb2 import Reason

MOST_PLACES = 10_000
# Stages 1 to 3 are for the limits that have a key.
_WHOLE_FLOW = 4


class Queue(Struct, frozen=True):
    stage: int
    key: str
    limit: int
    # Stands for the template of its key. A later version's limit with that template replaces it.
    rule: str


# The runs of a schedule whose ticks may not overlap, while it is being backfilled.
BACKFILL = Queue(0, "", 1, "backfill")


def behind(run_id: str) -> Queue:
    """For the children that are retried with a run. It opens, to all, when that has its places."""
    return Queue(-1, run_id, 2**31 - 1, "behind")


class Concurrency:
    def __init__(self, specs: Sequence[ConcurrencyLimit], fields: Fields) -> None:
        keyed = sum(1 for spec in specs if spec.key)
        if keyed >= _WHOLE_FLOW or len(specs) - keyed > 1:
            message = "it may have three limits with a `key`, and one without"
            fields.error("concurrency", Reason.REASON_VALUE_OUT_OF_RANGE, message)
            specs = ()
        # By stage, in order.
        self._limits: dict[int, tuple[int, str]] = {}
        self._keys: dict[int, Callable[[Scope], str]] = {}
        narrowest_first = sorted(
            enumerate(specs), key=lambda each: (not each[1].key, each[1].limit)
        )
        for stage, (index, spec) in enumerate(narrowest_first, 1):
            limit = fields.count(f"concurrency[{index}].limit", spec.limit, MOST_PLACES)
            rule = hashlib.sha256(spec.key.encode()).hexdigest()[:16]
            self._limits[stage if spec.key else _WHOLE_FLOW] = limit, rule
            if spec.key:
                self._keys[stage] = fields.name(f"concurrency[{index}].key", spec.key)

    @property
    def has_key(self) -> bool:
        return bool(self._keys)

    @property
    def limits(self) -> dict[str, int]:
        """By rule."""
        return {rule: limit for limit, rule in reversed(self._limits.values())}

    def check(self, input: Json) -> None:
        for key in self._keys.values():
            key(bare_scope(input))

    def queues(self, input: Json) -> list[Queue]:
        return [
            Queue(stage, self._key(stage, input), *each) for stage, each in self._limits.items()
        ]

    def _key(self, stage: int, input: Json) -> str:
        try:
            return self._keys[stage](bare_scope(input)) if stage in self._keys else ""
        except Fault:
            # Only a run that was moved here can have such an input. Those share one queue.
            return ""
