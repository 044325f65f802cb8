"""`ripresa demo`."""
