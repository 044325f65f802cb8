"""Runs a mix of flows through a storm of faults, and then checks what became of every run."""
