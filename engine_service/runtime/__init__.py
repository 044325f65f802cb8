"""Drives walks: claims a run, does what its walk needs, and commits. Start reading at `driver`."""
