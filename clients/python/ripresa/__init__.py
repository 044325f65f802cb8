"""Ripresa for Python callers. `ripresa.v1` holds the gRPC stubs."""
