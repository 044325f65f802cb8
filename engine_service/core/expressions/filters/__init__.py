"""The filters, one module for each subject. `registry` says how to write one."""

from engine_service.core.expressions.filters import (
    choosing,
    encodings,
    lists,
    numbers,
    objects,
    patterns,
    text,
    times,
)
from engine_service.core.expressions.filters.registry import FILTERS

# In the order of the reference page, which is headed by their docstrings.
SUBJECTS = (text, patterns, lists, choosing, objects, numbers, times, encodings)

__all__ = ["FILTERS", "SUBJECTS"]
