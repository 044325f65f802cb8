"""Bringing an engine's flows into line with files: what `ripresa save` and `ripresa apply` do."""
