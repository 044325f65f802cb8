"""Chooses when Python looks through every object for cycles.

That stops the whole process, for longer the more data it holds: a second, near the memory limit.
Young objects are still collected as usual, and data is freed as soon as nothing refers to it.
"""

import gc

from engine_service.capacity.memory import Memory

# In collections of the middle generation.
_DUE, _OVERDUE = 10, 1_000
_QUICK_PART = 0.05


def take_over() -> None:
    young, middle, _ = gc.get_threshold()
    gc.set_threshold(young, middle, _OVERDUE)


async def collect_if_quick(memory: Memory) -> None:
    if gc.get_count()[2] >= _DUE and memory.used_part < _QUICK_PART:
        gc.collect()
