"""A Python function as a command."""

import asyncio
import inspect
import logging
import typing
from collections.abc import Callable
from concurrent.futures import Executor
from datetime import timedelta
from functools import partial
from typing import Any

import msgspec

from ripresa.agents.calls import Call, Refuse, TryAgain
from ripresa.payloads import to_json
from ripresa.text import clip
from ripresa.v1.command_service_pb2 import CommandFailure, CommandResult

log = logging.getLogger("ripresa.agent")

# The engine refuses a larger result, and need not be sent all of it to see that.
_RESULT_CHARACTERS = 1 << 20
_LONGEST_PAUSE = timedelta(days=30)


class Function:
    def __init__(self, name: str, function: Callable[..., Any]) -> None:
        self._name, self._function = name, function
        self.is_async = inspect.iscoroutinefunction(function)
        # By the name of each argument that a node may give.
        self._types: dict[str, Any] = {}
        self._required: list[str] = []
        # The type of any other argument, if the function has `**kwargs`.
        self._others: Any = None
        self._call_name = ""
        if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
            raise TypeError(f"{name} yields, where a command has to return its result")
        for each in inspect.signature(function, eval_str=True).parameters.values():
            kind = Any if each.annotation is each.empty else each.annotation
            if each.kind in (each.POSITIONAL_ONLY, each.VAR_POSITIONAL):
                raise TypeError(f"{name} cannot be given `{each.name}`: arguments come by name")
            if each.kind is each.VAR_KEYWORD:
                self._others = kind
            elif Call in (kind, *typing.get_args(kind)) or (each.name, kind) == ("call", Any):
                self._call_name = each.name
            else:
                self._types[each.name] = kind
                if each.default is each.empty:
                    self._required.append(each.name)

    async def run(self, arguments_json: str, call: Call, threads: Executor) -> CommandResult:
        """Whatever becomes of the function, this gives a result."""
        try:
            work = partial(self._function, **self._arguments(arguments_json, call))
        except Exception as error:
            return failure("INVALID_ARGUMENT", str(error))
        try:
            if self.is_async:
                value = await work()
            else:
                value = await asyncio.get_running_loop().run_in_executor(threads, _in_thread, work)
                if inspect.isawaitable(value):  # From an async function under a plain decorator.
                    value = await value
            if call.saw_cancel:
                return failure("CANCELLED", "it was told to stop")
            text = "" if value is None else to_json(value, "the result")
            return CommandResult(result_json=text[: _RESULT_CHARACTERS + 1])
        except asyncio.CancelledError:
            call.cancel()  # A thread goes on, though its agent has given up and renews no lease.
            return failure("CANCELLED", "it was told to stop")
        except Refuse as error:
            return failure("FAILED_PRECONDITION", str(error))
        except TryAgain as error:
            result = failure("UNAVAILABLE", str(error))
            pause = min(max(error.after, timedelta()), _LONGEST_PAUSE)
            result.failure.retry_after.FromTimedelta(pause)
            return result
        except (KeyboardInterrupt, GeneratorExit):
            raise
        except BaseException as error:
            if call.saw_cancel:
                return failure("CANCELLED", f"it was told to stop: {error}")
            log.exception("%s failed, for run %s", self._name, call.run_id)
            return failure("UNKNOWN", f"{type(error).__name__}: {error}".removesuffix(": "))

    def _arguments(self, arguments_json: str, call: Call) -> dict[str, Any]:
        given = msgspec.json.decode(arguments_json)
        for name, value in given.items():
            if name == self._call_name or (kind := self._types.get(name, self._others)) is None:
                known = ", ".join(self._types) or "none"
                raise TypeError(f"there is no argument `{name}`; it takes {known}")
            try:
                given[name] = msgspec.convert(value, kind, str_keys=True, dec_hook=_as_model)
            except msgspec.ValidationError as error:
                raise TypeError(f"the argument `{name}`: {error}") from None
        for name in self._required:
            if name not in given:
                raise TypeError(f"the argument `{name}` is missing")
        return {**given, self._call_name: call} if self._call_name else given


def failure(code: str, message: str) -> CommandResult:
    text = clip(message, 1_000).encode(errors="replace").decode()
    return CommandResult(failure=CommandFailure(code=code, message=text))


def _in_thread(work: Callable[[], Any]) -> Any:
    try:
        return work()
    except StopIteration as error:  # asyncio cannot pass this one on, and would wait for ever.
        raise RuntimeError("the function raised StopIteration") from error


def _as_model(kind: Any, value: Any) -> Any:
    """For the types that msgspec does not know. Of those, Pydantic's models can check a value."""
    return kind.model_validate(value) if hasattr(kind, "model_validate") else value
