"""Tells waiting callers that a run has moved.

`watchers` hears at once of this engine's own commits, and polls the database for those of other
engines. `poll_schedule` decides when each run is polled next.
"""
