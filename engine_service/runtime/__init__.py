"""Drives walks: claims a run, does what its walk needs, and commits.

A call enters at `operations`, which hands its run to `driving`. Start reading at `driving/driver`.
"""
