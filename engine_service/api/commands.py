"""`CommandService`."""

import re
import time
from collections.abc import Sequence
from datetime import timedelta
from typing import TypeVar

from google.protobuf.duration_pb2 import Duration
from grpc import StatusCode

from engine_service.api import requests
from engine_service.api.access import CACHE_SECONDS, invalid_token
from engine_service.capacity.memory import SMALL_BYTES, make_room
from engine_service.core import limits
from engine_service.core.faults import quote
from engine_service.runtime.services import Services
from engine_service.store.commands import AgentPool, Renewal, Result
from engine_service.store.grouping import Blob
from engine_service.store.tokens import Caller
from ripresa.text import clip
from ripresa.v1 import command_service_pb2 as pb

T = TypeVar("T")

# Ends a sealed command's lease, so that any engine knows to seal its answer without a look-up.
_SEALED = ":sealed"
# The run, the command, and the number of the hand-out.
_LEASE = re.compile(
    rf"({requests.UUID.pattern}):({requests.UUID.pattern}):([0-9]{{1,4}})(?:{_SEALED})?"
)
_MOST_IN_A_CALL = 1_000
_USUAL_WAIT_SECONDS, _LONGEST_WAIT_SECONDS = 20, 60
_PROGRESS_BYTES = 4 * limits.KIB
_CODES = StatusCode.__members__.keys() - {"OK"}
# The rows, the reply, and the reply as bytes.
_COPIES = 4


class CommandHandlers:
    def __init__(self, services: Services) -> None:
        self._dispatcher, self._waiting = services.dispatcher, services.admission.waiting
        self._lease, self._tokens = services.store.commands.lease, services.store.tokens

    async def take_commands(
        self, caller: Caller, request: pb.TakeCommandsRequest
    ) -> pb.TakeCommandsResponse:
        pool, seconds = _pool_of(caller), float(_USUAL_WAIT_SECONDS)
        most = requests.in_range("limit", request.limit, _MOST_IN_A_CALL) or 1
        if request.HasField("wait"):
            seconds = _seconds("wait", request.wait, _LONGEST_WAIT_SECONDS)
        trusted_until = time.monotonic() + CACHE_SECONDS

        async def check_token() -> None:
            """A revoked token gets no reply, so a command that it had taken would be lost."""
            if time.monotonic() > trusted_until and not await self._tokens.is_still_good(caller):
                raise invalid_token()

        with self._waiting.enter(pool.organisation_id):
            taken = await self._dispatcher.take(pool, most, seconds, check_token)
        if (size := sum(len(each.arguments) for each in taken)) > SMALL_BYTES:
            await make_room(_COPIES * size)
        response = pb.TakeCommandsResponse(connection=pool.connection)
        response.lease_duration.FromTimedelta(self._lease)
        for each in taken:
            mark = _SEALED if each.is_sealed else ""
            response.commands.add(
                lease=f"{each.run_id}:{each.id}:{each.hand_outs}{mark}",
                name=each.name.decode(),
                arguments_json=each.arguments.decode(),
                idempotency_key=each.idempotency_key,
                run_id=each.run_id,
                trace_parent=each.trace_parent,
            ).timeout.FromTimedelta(each.timeout)
        return response

    async def renew_leases(
        self, caller: Caller, request: pb.RenewLeasesRequest
    ) -> pb.RenewLeasesResponse:
        pool, renewals = _pool_of(caller), []
        for each in _few("renewals", request.renewals):
            progress = None
            if each.progress_json:
                limits.check_size("the progress", len(each.progress_json.encode()), _PROGRESS_BYTES)
                progress = Blob((await requests.payload("the progress", each.progress_json))[1])
            renewals.append(Renewal(*_read_lease(pool, each.lease), progress))
        verdicts = zip(request.renewals, await self._dispatcher.renew(pool, renewals), strict=True)
        return pb.RenewLeasesResponse(stop_leases=[each.lease for each, ok in verdicts if not ok])

    async def finish_commands(
        self, caller: Caller, request: pb.FinishCommandsRequest
    ) -> pb.FinishCommandsResponse:
        pool = _pool_of(caller)
        results = [_read_result(pool, each) for each in _few("results", request.results)]
        verdicts = zip(request.results, await self._dispatcher.finish(results), strict=True)
        refused = [each.lease for each, is_stored in verdicts if not is_stored]
        return pb.FinishCommandsResponse(refused_leases=refused)


def _pool_of(caller: Caller) -> AgentPool:
    return AgentPool(caller.organisation_id, caller.only_connection)


def _few(field: str, items: Sequence[T]) -> Sequence[T]:
    requests.in_range(f"the number of {field}", len(items), _MOST_IN_A_CALL)
    return items


def _seconds(field: str, duration: Duration, most: int) -> float:
    requests.in_range(f"{field}, in seconds,", duration.seconds, most)
    return max(duration.seconds + duration.nanos / 1e9, 0)


def _read_lease(pool: AgentPool, lease: str) -> tuple[int, str, str, str, int]:
    if (found := _LEASE.fullmatch(lease)) is None:
        raise requests.invalid(f"the lease {quote(lease)} is not one that TakeCommands gave")
    return *pool, found[1], found[2], int(found[3])


def _read_result(pool: AgentPool, result: pb.CommandResult) -> Result:
    """The run checks a result, so that a bad one fails its own node and holds up no other."""
    lease = *_read_lease(pool, result.lease), result.lease.endswith(_SEALED)
    if not result.HasField("failure"):
        # One byte over the limit is enough to show that it was too large.
        text = result.result_json.encode()[: limits.PAYLOAD_BYTES + 1]
        return Result(*lease, "succeeded", Blob(text or b"{}"))
    given = result.failure
    if given.code and given.code not in _CODES:
        raise requests.invalid(
            f"the code {quote(given.code)} is not the name of a gRPC error, such as `NOT_FOUND`"
        )
    pause = _seconds("retry_after", given.retry_after, int(limits.WAIT.total_seconds()))
    failure = pb.CommandFailure(message=clip(given.message, 1_000), code=given.code or "UNKNOWN")
    failure.retry_after.FromTimedelta(timedelta(seconds=pause))
    return Result(*lease, "failed", Blob(failure.SerializeToString()))
