"""An agent that does what a test tells it."""

import json
from concurrent.futures import ThreadPoolExecutor

import grpc

from ripresa.v1.agent_service_pb2 import ExecuteResponse
from ripresa.v1.agent_service_pb2_grpc import add_AgentServiceServicer_to_server


class Agent:
    """`commands[name](arguments, context)` gives the result. Any other command echoes."""

    def __init__(self, host="127.0.0.1", credentials=None):
        self.calls, self.commands = [], {}
        self._server = grpc.server(ThreadPoolExecutor(8))
        add_AgentServiceServicer_to_server(self, self._server)
        if credentials:
            self.origin = (
                f"grpcs://localhost:{self._server.add_secure_port(f'{host}:0', credentials)}"
            )
        else:
            self.origin = f"grpc://{host}:{self._server.add_insecure_port(f'{host}:0')}"
        self._server.start()

    def close(self):
        self._server.stop(0)

    def Execute(self, request, context):
        self.calls.append((request, dict(context.invocation_metadata())))
        command = self.commands.get(request.command, lambda arguments, _: arguments)
        result = command(json.loads(request.arguments_json), context)
        return ExecuteResponse(
            result_json=result if isinstance(result, str) else json.dumps(result)
        )
