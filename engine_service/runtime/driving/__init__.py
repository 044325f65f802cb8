"""Moves a claimed run forward.

`driver` is the loop: it asks the walk what it needs, and meets that need. `journal` collects what
the walk has done and commits it. `claims` keeps this engine's claims alive meanwhile.
"""
