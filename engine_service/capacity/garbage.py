"""Chooses when Python looks for cycles of garbage, which stops the whole process meanwhile.

Left to itself it goes by counts of objects. Those say nothing of how long a look will take, nor of
the megabytes that one small cycle may hold. Most data is in no cycle, and is freed at once anyway.
"""

import asyncio
import gc
from time import monotonic
from typing import NoReturn

import psutil

from engine_service.capacity.memory import BASE_BYTES, Memory

# A few hundred runs in progress must stay under it, or a burst spends a fifth of its time here.
_YOUNG_OBJECTS = 50_000
_CHECK_SECONDS = 0.1
# A look at the young objects costs a busy engine a few milliseconds. So it is made this often, or
# as soon as the process has grown by this part of its limit.
_YOUNG_SECONDS, _YOUNG_GROWTH_PART = 1, 0.002
# A look goes through all that has been made since the last and is still in use. With thousands of
# runs in progress, one look a second took 280 ms. So with this much in use, it looks more often.
_CROWDED_BYTES, _CROWDED_SECONDS = 1_000 * BASE_BYTES, 0.025
# Going through everything takes a second near the limit. So it waits, counted in looks at the young
# objects, until the engine holds little data, or until memory is running out.
_DUE = 50
_QUICK_PART = 0.03
_HIGH_PART, _GROWTH_PART = 0.75, 0.05


async def keep_collecting(memory: Memory) -> NoReturn:
    gc.set_threshold(_YOUNG_OBJECTS, 2, 2**30)
    process, last_full = psutil.Process(), 0.0
    last_young = young_due = 0.0
    while True:
        is_crowded = memory.used_bytes > _CROWDED_BYTES
        await asyncio.sleep(_CROWDED_SECONDS if is_crowded else _CHECK_SECONDS)
        resident = process.memory_info().rss / memory.limit
        # Freed memory does not always go back to the system, so being high is no sign by itself.
        last_full, last_young = min(last_full, resident), min(last_young, resident)
        if resident > max(_HIGH_PART, last_full + _GROWTH_PART) or (
            gc.get_count()[2] > _DUE and memory.used_part < _QUICK_PART
        ):
            gc.collect()
            last_full = resident
        elif is_crowded or resident > last_young + _YOUNG_GROWTH_PART or monotonic() > young_due:
            gc.collect(1)
            last_young, young_due = resident, monotonic() + _YOUNG_SECONDS
