"""An agent for `action` nodes: a pretend cloud that keeps its servers in memory.

python examples/agent.py 7480
ripresa admin save-connection cloud grpc://127.0.0.1:7480
"""

import argparse
import contextlib
import itertools
import json
import socket
import sys
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import grpc

from ripresa.v1.agent_service_pb2 import ExecuteRequest, ExecuteResponse
from ripresa.v1.agent_service_pb2_grpc import (
    AgentServiceServicer,
    add_AgentServiceServicer_to_server,
)

Result = dict[str, object]


@dataclass
class Server:
    name: str
    size: str
    polls: int = 0


class Cloud:
    """A server is built by the third time it is asked after. A `huge` one then fails to boot."""

    def __init__(self) -> None:
        self._servers: dict[str, Server] = {}
        self._numbers = itertools.count(1)

    def create_server(self, name: str, size: str) -> Result:
        id = f"srv-{next(self._numbers)}"
        self._servers[id] = Server(name, size)
        return {"id": id}

    def get_server(self, id: str) -> Result:
        server = self._servers[id]
        server.polls += 1
        if server.polls < 3:
            return {"status": "building"}
        return {"status": "failed" if server.size == "huge" else "ready"}

    def delete_server(self, id: str) -> Result:
        self._servers.pop(id, None)
        return {}

    def list_servers(self) -> Result:
        return {"ids": list(self._servers)}

    def snapshot_server(self, id: str) -> Result:
        return {"snapshot": f"{self._servers[id].name}-{next(self._numbers)}"}


class Agent(AgentServiceServicer):
    def __init__(self, *commands: Callable[..., Result]) -> None:
        self._commands = {command.__name__: command for command in commands}
        # A real agent stores these in the same transaction as the work, so they outlast a restart.
        self._results: dict[str, str] = {}
        # A repeat can arrive while the first call is still at work.
        self._lock = threading.Lock()

    def Execute(self, request: ExecuteRequest, context: grpc.ServicerContext) -> ExecuteResponse:
        if not request.idempotency_key:
            context.abort(grpc.StatusCode.INVALID_ARGUMENT, "no idempotency key")
        with self._lock:
            if request.idempotency_key not in self._results:
                result = self._carry_out(request, context)
                self._results[request.idempotency_key] = json.dumps(result)
            return ExecuteResponse(result_json=self._results[request.idempotency_key])

    def _carry_out(self, request: ExecuteRequest, context: grpc.ServicerContext) -> Result:
        if request.command not in self._commands:
            context.abort(grpc.StatusCode.UNIMPLEMENTED, f"no command {request.command!r}")
        try:
            return self._commands[request.command](**json.loads(request.arguments_json or "{}"))
        except KeyError as error:
            context.abort(grpc.StatusCode.NOT_FOUND, f"no server {error}")
        except (TypeError, ValueError) as error:
            context.abort(grpc.StatusCode.INVALID_ARGUMENT, str(error))


def main() -> None:
    parser = argparse.ArgumentParser(description="A pretend cloud, for the example flows.")
    parser.add_argument("port", type=int, help="on 127.0.0.1; 0 picks a free one")
    address = ("127.0.0.1", parser.parse_args().port)
    try:
        # gRPC would not say why it cannot listen.
        socket.create_server(address).close()
    except (OSError, OverflowError) as error:
        sys.exit(f"cannot listen on port {address[1]}: {error}; give another port")

    cloud = Cloud()
    agent = Agent(
        cloud.create_server,
        cloud.get_server,
        cloud.delete_server,
        cloud.list_servers,
        cloud.snapshot_server,
    )
    # By default gRPC would share a port that is taken, and half the calls would go elsewhere.
    server = grpc.server(ThreadPoolExecutor(4), options=[("grpc.so_reuseport", 0)])
    add_AgentServiceServicer_to_server(agent, server)
    port = server.add_insecure_port("{}:{}".format(*address))
    server.start()
    print(f"listening at grpc://127.0.0.1:{port}", flush=True)
    with contextlib.suppress(KeyboardInterrupt):
        server.wait_for_termination()


if __name__ == "__main__":
    main()
