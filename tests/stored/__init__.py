"""A database as an earlier version left it, with a run parked at each kind of wait.

`parked.sql` must open in every later version. Before a release it may be made afresh, with
`python -m tests.stored`; after one, add a file beside it instead.
"""
