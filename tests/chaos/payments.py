"""A server that takes a request, and then fails to say whether it has done the work."""

import json
import random
import time
from collections import defaultdict
from typing import NamedTuple

from tests.support.mock import HANG_UP, Answer

TIMEOUT_SECONDS = 1
# The one answer after which a new key is right.
DECLINED = 402
_TROUBLES = ["late", "hang up", 500, 503, 409, DECLINED]


class Payment(NamedTuple):
    key: str
    body: bytes
    status: int | str


class Payments:
    """Each run's first three requests meet trouble, and any later one is accepted."""

    def __init__(self, seed):
        self._chance = random.Random(seed)
        self.by_run = defaultdict(list)

    def answer(self, call):
        made = self.by_run[json.loads(call.body)["run"]]
        status = self._chance.choice(_TROUBLES) if len(made) < 3 else 200
        made.append(Payment(call.key, call.body, status))
        if status == "late":
            time.sleep(TIMEOUT_SECONDS + 0.2)
        return Answer(status) if isinstance(status, int) else HANG_UP
