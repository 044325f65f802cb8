"""Makes one definition of a method serve both the blocking and the asynchronous client."""

from collections.abc import AsyncIterator, Callable, Coroutine, Iterator
from functools import wraps
from typing import Any, Concatenate, Generic, NamedTuple, ParamSpec, Protocol, TypeVar, overload

from google.protobuf.message import Message

P = ParamSpec("P")
T = TypeVar("T")


class Blocking:
    """Marks a client whose `_one`, `_many` and `_all` block."""


class Asynchronous:
    """Marks a client whose `_one` and `_all` are awaited, and whose `_many` takes `async for`."""


class Plan(NamedTuple, Generic[T]):
    """A call to make: what to send, and how to turn each reply into a result."""

    request: Message
    read: Callable[[Any], T]
    timeout: float | None = None


class _Method(Generic[P, T]):
    _runner: str

    def __init__(self, plan: Callable[Concatenate[Any, P], Plan[T]]) -> None:
        @wraps(plan)
        def method(client: Any, *args: P.args, **kwargs: P.kwargs) -> Any:
            return getattr(client, self._runner)(plan(client, *args, **kwargs))

        self._method = method


class One(_Method[P, T]):
    """A method with one result, which an `AsyncClient`'s caller awaits."""

    _runner = "_one"

    @overload
    def __get__(self, client: Blocking, owner: type) -> Callable[P, T]: ...
    @overload
    def __get__(self, client: Asynchronous, owner: type) -> Callable[P, Coroutine[Any, Any, T]]: ...
    def __get__(self, client: object, owner: type) -> object:
        return self._method.__get__(client, owner)


class Many(_Method[P, T]):
    """A method with many results, over which an `AsyncClient`'s caller uses `async for`."""

    _runner = "_many"

    @overload
    def __get__(self, client: Blocking, owner: type) -> Callable[P, Iterator[T]]: ...
    @overload
    def __get__(self, client: Asynchronous, owner: type) -> Callable[P, AsyncIterator[T]]: ...
    def __get__(self, client: object, owner: type) -> object:
        return self._method.__get__(client, owner)


class _ManyCalls(Protocol[T]):
    results: list[T]


class All(One[P, list[T]]):
    """A method that acts on many runs, and gives what became of each."""

    _runner = "_all"

    def __init__(self, plan: Callable[Concatenate[Any, P], _ManyCalls[T]]) -> None:
        super().__init__(plan)  # type: ignore[arg-type]
