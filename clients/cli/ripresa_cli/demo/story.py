"""The demo, step by step. Everything that it prints is read back from the running services."""

import json
import os
import tempfile
import threading
from pathlib import Path

from ripresa.files.flow import FlowFile
from ripresa.names import word
from ripresa.v1.approval_service_pb2 import DECISION_APPROVE, DecideRequest
from ripresa.v1.engine_service_pb2 import RunRequest
from ripresa.v1.flow_service_pb2 import SaveFlowRequest
from ripresa.v1.run_pb2 import RUN_STATE_SUCCEEDED
from ripresa.v1.run_service_pb2 import GetRunRequest, WaitRunRequest
from ripresa_cli.connection import connect
from ripresa_cli.demo.shop import Shop
from ripresa_cli.local.stack import Stack, local_stack, wait_until_serving
from ripresa_cli.output import Problem, say
from ripresa_cli.report import say_run
from ripresa_cli.timeline import say_timeline

_FLOW = Path(__file__).with_name("order.yaml")
_LINES = [{"sku": "desk", "quantity": 1}, {"sku": "lamp", "quantity": 2}]


def run_demo() -> None:
    _heading("1. Start PostgreSQL, the engine and the worker")
    environment = {name: os.environ[name] for name in os.environ if not name.startswith("RIPRESA_")}
    with (
        tempfile.TemporaryDirectory(prefix="ripresa-demo-") as home,
        Path(home, "services.log").open("wb") as log,
        local_stack(Path(home), 0, "", environment, log) as stack,
        Shop() as shop,
    ):
        threading.Thread(target=shop.serve_forever, daemon=True).start()
        say(f"  the engine is process {stack.engine.pid}, at {stack.address}")
        say(f"  the worker is process {stack.worker.pid}")
        run_id, approval_id = _place_order(stack, shop)
        _crash(stack, run_id)
        _approve(stack, run_id, approval_id)

        _heading("6. What the shop saw: nothing twice but one retry, under the same key")
        for call in shop.calls:
            say(f"  POST {call.path:13}  Idempotency-Key {call.key}  {call.status}")
        shop.shutdown()
    say()
    say(f"The flow is {_FLOW}. To write your own, start `ripresa dev`.")


def _place_order(stack: Stack, shop: Shop) -> tuple[str, str]:
    _heading("2. Place an order. It is over 500 EUR, so it parks on an approval")
    order = json.dumps({"shop": shop.url, "id": 1042, "lines": _LINES})
    with connect(stack.address, stack.tokens["author"]) as author:
        flow = author.call(SaveFlowRequest(graph=FlowFile.read(_FLOW).graph)).flow
        run = author.call(RunRequest(flow=flow.name, input_json=order)).run
        say_timeline([step.proto for step in author.steps(run.id)], run.start_time)
    return run.id, run.waiting.approval_id


def _crash(stack: Stack, run_id: str) -> None:
    _heading("3. Kill the engine. A parked run is a row, so nothing is lost")
    stack.engine.kill()
    say(f"  killed process {stack.engine.pid} with SIGKILL")
    stack.engine.start()
    wait_until_serving(stack.address, stack.engine)
    with connect(stack.address, stack.tokens["author"]) as author:
        run = author.call(GetRunRequest(run_id=run_id)).run
    say(f"  process {stack.engine.pid} finds the run {word(run, 'state')} at {run.waiting.node_id}")


def _approve(stack: Stack, run_id: str, approval_id: str) -> None:
    _heading("4. Approve")
    with connect(stack.address, stack.tokens["approver"]) as approver:
        request = DecideRequest(approval_id=approval_id, decision=DECISION_APPROVE)
        approval = approver.call(request).approval
        say(f"  {approval.title}: {word(approval, 'outcome')}")

        _heading("5. The worker finds the run due, and has the new engine resume it")
        run = approver.call(WaitRunRequest(run_id=run_id), timeout=60).run
        say_timeline([step.proto for step in approver.steps(run_id)], run.start_time)
    say()
    say_run(run)
    if run.state != RUN_STATE_SUCCEEDED:
        raise Problem("the demo's run did not succeed")


def _heading(text: str) -> None:
    say()
    say(text, bold=True, fg="cyan")
