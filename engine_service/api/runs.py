"""`RunService`."""

from collections.abc import AsyncIterator
from datetime import timedelta
from functools import partial
from operator import itemgetter
from typing import Protocol

from engine_service.api import requests
from engine_service.api.access import authorise
from engine_service.api.flows import read_graph
from engine_service.api.requests import Paging
from engine_service.api.watch import watch
from engine_service.capacity.slices import take_slice
from engine_service.core.events import Event, text_at
from engine_service.core.faults import Fault, quote
from engine_service.core.needs import Reply
from engine_service.core.times import put_time
from engine_service.core.walk import stored
from engine_service.messages.runs import STATES, describe_run, describe_unread, put_position
from engine_service.messages.steps import STEP_SECONDS, describe_step
from engine_service.runtime import states
from engine_service.runtime.kept_signals import KEPT_FOR
from engine_service.runtime.operations import control, relocate
from engine_service.runtime.operations.events import Firing
from engine_service.runtime.operations.retry import retry, undo
from engine_service.runtime.services import Services
from engine_service.runtime.watching.watchers import ENDED
from engine_service.store.grouping import Blob
from engine_service.store.records import RunRecord
from engine_service.store.routes import KeptSignal
from engine_service.store.runs import RunFilter, no_run
from engine_service.store.signals import Signal
from engine_service.store.steps import PAST_ALL_STEPS
from engine_service.store.tokens import Caller
from ripresa.v1 import run_service_pb2 as pb
from ripresa.v1.continuation_pb2 import WAIT_KIND_COMMAND, WAIT_KIND_QUEUE, Continuation
from ripresa.v1.reason_pb2 import Reason

_YEAR = 366 * 86_400


class _AboutARun(Protocol):
    run_id: str
    flow: str
    key: str


class RunHandlers:
    def __init__(self, services: Services) -> None:
        self._services = services
        self._store = services.store

    async def get_run(self, caller: Caller, request: pb.GetRunRequest) -> pb.GetRunResponse:
        if request.include_continuation:
            authorise(caller, "GetRun.include_continuation")
        record = await self._store.runs.get(
            await self._run_id(caller, request),
            caller.organisation_id,
            with_input=True,
            with_continuation=request.include_continuation,
        )
        response = pb.GetRunResponse(run=describe_run(record))
        if any(wait.kind == WAIT_KIND_COMMAND for wait in response.run.waits):
            commands = await self._store.commands.of_run(record.origin.id)
            response.run.CopyFrom(describe_run(record, commands))
        response.run.input_json = (record.input or b"").decode()
        unread = await self._store.signals.unread(record.origin.id)
        response.run.unread_signals.extend(map(describe_unread, unread))
        is_queued = response.run.waiting.kind == WAIT_KIND_QUEUE
        if is_queued and (position := await self._store.places.position(record.origin.id)):
            put_position(response.run, position)
        if request.include_graph:
            origin, data = record.origin, record.graph
            if data is None:
                data = (
                    await self._store.flows.read(
                        origin.organisation_id, origin.flow, origin.version
                    )
                ).graph
            read_graph(data, response.graph)
        if record.continuation is not None:
            whole = states.opened_with_parts(
                self._services.vault, record.origin.id, record.continuation, record.parts
            )
            response.run.continuation.CopyFrom(stored.parse_whole(*whole))
            await self._hide_sensitive(record, response.run.continuation)
        return response

    async def _hide_sensitive(self, record: RunRecord, continuation: Continuation) -> None:
        outputs = [each for strand in stored.strands_of(continuation) for each in strand.outputs]
        if not outputs:
            return
        try:
            nodes = (await self._services.graphs.of(record.origin, record.graph)).graph.nodes
        except Fault:
            nodes = {}  # The rest is worth reading all the more, but any output may be sensitive.
        for output in outputs:
            if output.name not in nodes or nodes[output.name].sensitive:
                output.value_json = '"[hidden]"'

    async def wait_run(self, caller: Caller, request: pb.WaitRunRequest) -> pb.WaitRunResponse:
        run_id = await self._run_id(caller, request)
        with self._services.admission.waiting.enter(caller.organisation_id):
            record = await self._services.watchers.until(ENDED, run_id, caller.organisation_id)
        return pb.WaitRunResponse(run=describe_run(record))

    async def watch_run(
        self, caller: Caller, request: pb.WatchRunRequest
    ) -> AsyncIterator[pb.WatchRunResponse]:
        with self._services.admission.waiting.enter(caller.organisation_id):
            async for change in watch(self._services, caller, await self._run_id(caller, request)):
                yield change

    async def list_runs(self, caller: Caller, request: pb.ListRunsRequest) -> pb.ListRunsResponse:
        paging = Paging(request, requests.UUID)
        states = [name for name, number in STATES.items() if number in request.states]
        if len(states) != len(set(request.states)):
            raise requests.invalid("`states` holds a value that is no state")
        parent, overdue_by = request.parent_run_id, None
        if request.HasField("overdue_by"):
            requests.in_range("overdue_by, in seconds,", request.overdue_by.seconds, _YEAR)
            overdue_by = timedelta(0, request.overdue_by.seconds, request.overdue_by.nanos / 1e3)
        wanted = RunFilter(
            states,
            requests.short_text("flow", request.flow) or None,
            requests.labels(request.labels),
            requests.identifier("parent_run_id", parent, no_run) if parent else None,
            *paging.id_range(request),
            overdue_by,
            requests.in_range("min_attempts", request.min_attempts, 2**31) or None,
            requests.short_text("key", request.key) or None,
            requests.in_range("version", request.version, 2**31) or None,
            request.with_error,
        )
        found, whole = await self._store.runs.page(caller.organisation_id, wanted, paging.count)
        paging.size = min(paging.size, whole)
        response = pb.ListRunsResponse()
        paging.fill(response, ((record.origin.id, describe_run(record)) for record in found))
        return response

    async def list_steps(
        self, caller: Caller, request: pb.ListStepsRequest
    ) -> pb.ListStepsResponse:
        run_id = await self._run_id(caller, request)
        paging = Paging(request, requests.NUMBER, usual=500, most=1_000)
        read = partial(self._store.steps.page, run_id, caller.organisation_id)
        position = (
            min(int(paging.token) + 1, PAST_ALL_STEPS) if paging.token else request.start_position
        )
        if position < 0:
            position = max((await read(PAST_ALL_STEPS, 1)).total + position, 0)
        page = await read(PAST_ALL_STEPS if request.only_open else position, paging.size)
        if request.only_open:
            rest = [step for step in page.open if step.position >= position]
            page.steps, page.has_more = rest[: paging.size], len(rest) > paging.size
        await take_slice(len(page.steps) * STEP_SECONDS)
        return pb.ListStepsResponse(
            steps=(
                describe_step(step, caller.language, run_has_ended=page.run_has_ended)
                for step in page.steps
            ),
            next_page_token=str(page.steps[-1].position) if page.has_more else "",
            total_size=page.total,
        )

    async def signal_run(
        self, caller: Caller, request: pb.SignalRunRequest
    ) -> pb.SignalRunResponse:
        _, payload = await requests.payload("the payload", request.payload_json)
        signal = Signal(
            caller.organisation_id,
            await self._run_id(caller, request),
            request.flow or None,
            request.key or None,
            requests.short_text("name", request.name, required=True),
            Blob(payload),
            requests.request_id(request.request_id),
        )
        return pb.SignalRunResponse(run_id=await control.signal(self._services, signal))

    async def cancel_run(
        self, caller: Caller, request: pb.CancelRunRequest
    ) -> pb.CancelRunResponse:
        run_id = await self._run_id(caller, request)
        record = await control.cancel(self._services, caller, run_id, skip_undo=request.skip_undo)
        return pb.CancelRunResponse(run=describe_run(record))

    async def retry_run(self, caller: Caller, request: pb.RetryRunRequest) -> pb.RetryRunResponse:
        if not request.dry_run_of:
            run_id = await self._run_id(caller, request)
        elif request.run_id or request.flow or request.key:
            message = "`dry_run_of` names the run, so give no `run_id`, `flow` or `key`"
            raise Fault(Reason.REASON_FIELD_CONFLICT, message)
        else:
            run_id = requests.identifier("dry_run_of", request.dry_run_of, no_run)
        skip = None
        if request.skip_with_output_json:
            if request.fresh_key:
                message = "give `skip_with_output_json` or `fresh_key`, not both"
                raise Fault(Reason.REASON_FIELD_CONFLICT, message)
            output, _ = await requests.payload("the output", request.skip_with_output_json)
            skip = Reply(output, {"member": caller.name}, "skipped")
        record, findings = await retry(
            self._services,
            caller,
            run_id,
            skip,
            fresh_key=request.fresh_key,
            version=requests.in_range("version", request.version, 2**31),
            dry_run=bool(request.dry_run_of),
        )
        return pb.RetryRunResponse(run=describe_run(record), findings=findings)

    async def move_run(self, caller: Caller, request: pb.MoveRunRequest) -> pb.MoveRunResponse:
        record, findings, moved = await relocate.move(
            self._services,
            caller,
            await self._run_id(caller, request),
            requests.in_range("version", request.version, 2**31),
            fresh_key=request.fresh_key,
            dry_run=request.dry_run,
        )
        return pb.MoveRunResponse(run=describe_run(record), findings=findings, moved=moved)

    async def undo_run(self, caller: Caller, request: pb.UndoRunRequest) -> pb.UndoRunResponse:
        record = await undo(self._services, caller, await self._run_id(caller, request))
        return pb.UndoRunResponse(run=describe_run(record))

    async def delete_run(
        self, caller: Caller, request: pb.DeleteRunRequest
    ) -> pb.DeleteRunResponse:
        run_id = await self._run_id(caller, request)
        await control.delete(self._services, caller, run_id, skip_undo=request.skip_undo)
        return pb.DeleteRunResponse()

    async def fire_event(
        self, caller: Caller, request: pb.FireEventRequest
    ) -> pb.FireEventResponse:
        name = requests.short_text("event", request.event, required=True)
        value, payload = await requests.payload("the payload", request.payload_json)
        type = requests.short_text("type", request.type) or text_at(value, "type")
        event = Event(name, value, type, requests.request_id(request.request_id) or "")
        firing = Firing(self._services, caller, event, payload, event.id)
        fired, response = await firing.reach(await firing.find_targets()), pb.FireEventResponse()
        for target, record in fired.runs.items():
            if target in fired.key_holders:
                response.key_holder_ids.append(record.origin.id)
            response.runs.append(describe_run(record))
            response.runs[-1].ClearField("output_json")
        for (flow, _, signal), run_id in fired.signals.items():
            assert signal
            response.signals.add(flow=flow, key=signal.key, name=signal.name, run_id=run_id)
        for flow, fault in sorted(
            ((t.flow, f) for t, f in fired.refusals.items()), key=itemgetter(0)
        ):
            response.refusals.add(flow=flow, reason=fault.reason, message=fault.message)
        if response.refusals and not (response.runs or response.signals):
            first = response.refusals[0]
            raise Fault(first.reason, first.message).within(f"flow {first.flow}")
        return response

    async def list_kept_signals(
        self, caller: Caller, request: pb.ListKeptSignalsRequest
    ) -> pb.ListKeptSignalsResponse:
        paging = Paging(request, requests.NUMBER)
        found = await self._store.routes.page_of_kept(
            caller.organisation_id,
            requests.short_text("flow", request.flow) or None,
            requests.short_text("key", request.key) or None,
            int(paging.token) if paging.token else None,
            paging.count,
        )
        page, token = paging.cut(found, lambda signal: signal.id)
        return pb.ListKeptSignalsResponse(signals=map(_describe_kept, page), next_page_token=token)

    async def _run_id(self, caller: Caller, request: _AboutARun) -> str:
        if not (request.flow or request.key):
            return requests.identifier("run_id", request.run_id, no_run)
        if request.run_id:
            raise Fault(
                Reason.REASON_FIELD_CONFLICT, "give `run_id`, or `flow` and `key`, not both"
            )
        flow = requests.short_text("flow", request.flow, required=True)
        key = requests.short_text("key", request.key, required=True)
        run_id = await self._store.runs.by_key(caller.organisation_id, flow, key, or_ended=True)
        if run_id is None:
            raise Fault(
                Reason.REASON_RUN_NOT_FOUND, f"{quote(flow)} has no run with the key {quote(key)}"
            )
        return run_id


def _describe_kept(signal: KeptSignal) -> pb.KeptSignal:
    message = pb.KeptSignal(
        flow=signal.flow, key=signal.key, name=signal.name, event=signal.event or ""
    )
    put_time(message.receive_time, signal.received_at)
    put_time(message.expire_time, signal.received_at + KEPT_FOR)
    return message
