"""A sealed continuation is still a `Continuation`, so an older engine can tell why it is stuck."""

from engine_service.core.walk.stored.reading import parse_any
from ripresa.v1 import continuation_pb2 as pb

_FORMAT = 4
# What every sealed continuation begins with, and no other.
SEALED_START = pb.Continuation(format=_FORMAT).SerializeToString()


def in_envelope(sealed: bytes) -> bytes:
    return pb.Continuation(format=_FORMAT, sealed=sealed).SerializeToString(deterministic=True)


def out_of_envelope(data: bytes) -> bytes:
    return parse_any(data).sealed
