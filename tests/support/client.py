"""A test's view of an engine: the generated stubs, with no retry to hide a fault."""

import contextlib
import json
from types import SimpleNamespace

import grpc
import pytest

from ripresa.errors import from_rpc
from ripresa.names import word
from ripresa.transport import CHANNEL_OPTIONS, items_of
from ripresa.v1 import admin_service_pb2 as admin_pb
from ripresa.v1 import approval_service_pb2 as approval_pb
from ripresa.v1 import engine_service_pb2 as engine_pb
from ripresa.v1 import flow_service_pb2 as flow_pb
from ripresa.v1 import run_service_pb2 as run_pb
from ripresa.v1.admin_service_pb2_grpc import AdminServiceStub
from ripresa.v1.approval_service_pb2_grpc import ApprovalServiceStub
from ripresa.v1.command_service_pb2_grpc import CommandServiceStub
from ripresa.v1.engine_service_pb2_grpc import EngineServiceStub
from ripresa.v1.flow_service_pb2_grpc import FlowServiceStub
from ripresa.v1.run_pb2 import Run
from ripresa.v1.run_service_pb2_grpc import RunServiceStub
from ripresa.v1.webhook_service_pb2_grpc import WebhookServiceStub
from tests.support.waiting import until


def open_channel(address):
    """It takes no larger a message than a generated client would."""
    options = [each for each in CHANNEL_OPTIONS if each[0] != "grpc.max_receive_message_length"]
    return grpc.insecure_channel(address, options)


def reason_of(error):
    return from_rpc(error, "").reason


def pages(method, request):
    while True:
        yield from items_of(page := method(request))
        if not page.next_page_token:
            return
        request.page_token = page.next_page_token


class _Headers(
    grpc.UnaryUnaryClientInterceptor,
    grpc.UnaryStreamClientInterceptor,
    grpc.StreamStreamClientInterceptor,
):
    def __init__(self, headers):
        self._metadata = [(name.replace("_", "-"), value) for name, value in headers.items()]

    def intercept_unary_unary(self, continuation, details, request):
        return continuation(details._replace(metadata=self._metadata), request)

    intercept_unary_stream = intercept_stream_stream = intercept_unary_unary


class Client:
    def __init__(self, channel, token, **headers):
        self.token = token
        channel = grpc.intercept_channel(
            channel, _Headers({"authorization": f"Bearer {token}", **headers})
        )
        self.admin, self.approvals = AdminServiceStub(channel), ApprovalServiceStub(channel)
        self.engine, self.flows = EngineServiceStub(channel), FlowServiceStub(channel)
        self.runs = RunServiceStub(channel)
        self.webhooks = WebhookServiceStub(channel)
        self.commands = CommandServiceStub(channel)

    def steps(self, run_id):
        return list(pages(self.runs.ListSteps, run_pb.ListStepsRequest(run_id=run_id)))

    def start(self, flow, input=None, **fields):
        source = {"flow": flow} if isinstance(flow, str) else {"graph": flow}
        if input is not None:
            fields["input_json"] = json.dumps(input)
        return self.engine.Run(engine_pb.RunRequest(**source, **fields), timeout=90)

    def run(self, flow, input=None, **fields):
        return self.start(flow, input, **fields).run

    def save(self, graph, **fields):
        return self.flows.SaveFlow(flow_pb.SaveFlowRequest(graph=graph, **fields)).flow

    def get(self, run, **fields):
        return self.runs.GetRun(run_pb.GetRunRequest(run_id=run.id, **fields)).run

    def wait(self, run, seconds=60):
        request = run_pb.WaitRunRequest(run_id=run.id)
        return self.runs.WaitRun(request, timeout=seconds, wait_for_ready=True).run

    def when(self, run, holds):
        """The run, as soon as `holds` is true of it."""
        return until(lambda: holds(now := self.get(run)) and now)

    def visits(self, run):
        return [step.node_id for step in self.steps(run.id)]

    def resume(self, *runs, **fields):
        request = engine_pb.ResumeRequest(run_ids=[run.id for run in runs], **fields)
        results = (each for part in self.engine.Resume(request) for each in part.results)
        outcomes = {result.run_id: word(result, "outcome") for result in results}
        return [outcomes[run.id] for run in runs]

    def decide(self, run, decision="approve", **fields):
        request = approval_pb.DecideRequest(
            approval_id=run.waiting.approval_id, decision=f"DECISION_{decision.upper()}", **fields
        )
        return self.approvals.Decide(request).approval

    def signal(self, run, name="go", payload=None, **fields):
        text = "" if payload is None else json.dumps(payload)
        request = run_pb.SignalRunRequest(
            run_id=run and run.id, name=name, payload_json=text, **fields
        )
        return self.runs.SignalRun(request).run_id

    def cancel(self, run):
        return self.runs.CancelRun(run_pb.CancelRunRequest(run_id=run.id)).run

    def retry(self, run, **fields):
        return self.runs.RetryRun(run_pb.RetryRunRequest(run_id=run.id, **fields)).run

    def move(self, run, version=0, **fields):
        return self.runs.MoveRun(run_pb.MoveRunRequest(run_id=run.id, version=version, **fields))

    def delete(self, run):
        self.runs.DeleteRun(run_pb.DeleteRunRequest(run_id=run.id))

    def list_runs(self, **filters):
        return list(pages(self.runs.ListRuns, run_pb.ListRunsRequest(**filters)))

    def list_approvals(self, **filters):
        return list(
            pages(self.approvals.ListApprovals, approval_pb.ListApprovalsRequest(**filters))
        )

    def manage(self, rpc, **fields):
        """`manage("SaveMember", member=...)`."""
        return getattr(self.admin, rpc)(getattr(admin_pb, f"{rpc}Request")(**fields))

    def approval(self, run):
        request = approval_pb.GetApprovalRequest(approval_id=run.waiting.approval_id)
        return self.approvals.GetApproval(request).approval


def state(run):
    return word(run, "state")


def reason(run):
    return word(run.failure, "reason")


@contextlib.contextmanager
def refused(code, why):
    """Expects a gRPC error of this code and reason, and gives it for a closer look."""
    seen = SimpleNamespace()
    with pytest.raises(grpc.RpcError) as raised:
        yield seen
    seen.error, seen.message = raised.value, raised.value.details()
    assert (raised.value.code().name, reason_of(raised.value)) == (code, why), seen.message
    assert "Traceback" not in seen.message


def child_of(run):
    assert run.waiting.child_run_id, run
    return Run(id=run.waiting.child_run_id)
