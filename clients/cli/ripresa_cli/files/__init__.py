"""The files that people write: flows and their tests."""
