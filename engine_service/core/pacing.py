"""Lets a long computation share the engine's one thread with other runs.

The core's code is plain and synchronous. Wherever its work grows with a user's data it calls
`pace`, and the engine may suspend it there while others have a turn. Outside an engine, as in
`ripresa test`, nothing is suspended.
"""

from collections.abc import Callable
from contextvars import ContextVar
from typing import TypeVar, TypeVarTuple

T = TypeVar("T")
Arguments = TypeVarTuple("Arguments")


class Pacer:
    """This one never suspends. The engine gives each computation one that does."""

    def pace(self) -> None: ...

    def in_subprocess(self, function: Callable[[*Arguments], T], *arguments: *Arguments) -> T:
        return function(*arguments)


PACER = ContextVar("pacer", default=Pacer())  # noqa: B039


def pace() -> None:
    """Call it at least every few milliseconds of work. It costs about as much as a plain call."""
    PACER.get().pace()


def in_subprocess(function: Callable[[*Arguments], T], *arguments: *Arguments) -> T:
    """For one call into a library that may take long, and cannot be suspended halfway.

    The function must be a module's own. Its arguments and its result are pickled.
    """
    return PACER.get().in_subprocess(function, *arguments)
