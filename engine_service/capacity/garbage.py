"""Chooses when Python looks for cycles of garbage, which stops the whole process meanwhile.

Left to itself it goes by counts of objects. Those say nothing of how long a look will take, nor of
the megabytes that one small cycle may hold. Most data is in no cycle, and is freed at once anyway.
"""

import asyncio
import gc
from typing import NoReturn

import psutil

from engine_service.capacity.memory import Memory

_YOUNG_OBJECTS = 12_000
_YOUNG_SECONDS = 0.1
# Going through everything takes a second near the limit. So it waits, counted in looks at the young
# objects, until the engine holds little data, or until memory is running out.
_DUE = 200
_QUICK_PART = 0.03
_HIGH_PART, _GROWTH_PART = 0.75, 0.05


async def keep_collecting(memory: Memory) -> NoReturn:
    gc.set_threshold(_YOUNG_OBJECTS, 2, 2**30)
    process, last_full = psutil.Process(), 0.0
    while True:
        await asyncio.sleep(_YOUNG_SECONDS)
        resident = process.memory_info().rss / memory.limit
        # Freed memory does not always go back to the system, so being high is no sign by itself.
        last_full = min(last_full, resident)
        if resident > max(_HIGH_PART, last_full + _GROWTH_PART) or (
            gc.get_count()[2] > _DUE and memory.used_part < _QUICK_PART
        ):
            gc.collect()
            last_full = resident
        else:
            gc.collect(1)
