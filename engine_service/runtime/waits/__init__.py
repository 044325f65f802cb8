"""One module for each thing that a run can wait for.

The driver calls these when a walk needs the outside world: an effect's answer, the outcome of an
approval, or the end of a sub-flow.
"""
