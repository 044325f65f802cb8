"""Shares one engine process among callers, so that none of them harms another.

Every call and every run opens an `Account`, which the code below it finds in a context variable.
So the place that does the work pays for it, whoever asked: `memory` bounds the bytes that are held,
and `slices` the time for which anything can keep the event loop to itself.
"""
