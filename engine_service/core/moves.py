"""What a node tells the walk to do with a visit."""

from datetime import datetime, timedelta

from msgspec import UNSET, Struct

from engine_service.core.faults import Fault
from engine_service.core.needs import HttpRequest, Question
from engine_service.core.values import Json
from ripresa.v1.graph_pb2 import LogLevel


class Leave(Struct):
    """End the visit, and follow the wires of a port."""

    port: str = "ok"
    output: Json = UNSET
    message: str = ""
    level: LogLevel.ValueType = LogLevel.LOG_LEVEL_UNSPECIFIED
    # For a port that must not read as a success when nothing is wired to it.
    if_unwired: Fault | None = None


class Assign(Struct):
    values: dict[str, Json]


class Pause(Struct):
    until: datetime


class Ask(Struct):
    question: Question


class Send(Struct):
    request: HttpRequest
    attempts: int
    backoff: timedelta
    at_most_once: bool


class EnterLoop(Struct):
    items: list[Json]


class BreakLoop(Struct):
    pass


class Finish(Struct):
    """End the run, with `vars` as its output unless another is given."""

    output: Json = UNSET


Move = Leave | Assign | Pause | Ask | Send | EnterLoop | BreakLoop | Finish
