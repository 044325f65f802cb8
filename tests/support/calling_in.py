"""Agents that call in: one that a test drives call by call, and `ripresa.Agent` in a thread."""

import contextlib
import json
import threading
from datetime import timedelta

import ripresa
from ripresa.v1 import command_service_pb2 as pb


def agent_token(client, connection="agent"):
    client.manage("SaveConnection", name=connection, origin="pull://")
    return client.manage("CreateToken", agent=connection).secret


class ByHand:
    def __init__(self, rig, token, engine=None):
        self._stub = rig.client(engine, token).commands

    def take(self, limit=1, wait=30):
        request = pb.TakeCommandsRequest(limit=limit, wait=timedelta(seconds=wait))
        return list(self._stub.TakeCommands(request).commands)

    def renew(self, command, progress=None):
        """Whether to go on."""
        text = "" if progress is None else json.dumps(progress)
        request = pb.RenewLeasesRequest(renewals=[{"lease": command.lease, "progress_json": text}])
        return not self._stub.RenewLeases(request).stop_leases

    def finish(self, command, text="", **failure):
        """Whether the result was taken."""
        result = pb.CommandResult(lease=command.lease, result_json=text, failure=failure or None)
        response = self._stub.FinishCommands(pb.FinishCommandsRequest(results=[result]))
        return not response.refused_leases


@contextlib.contextmanager
def serving(engine, token, *functions, concurrency=16):
    agent = ripresa.Agent(engine.address, token)
    for function in functions:
        agent.command(function)
    (thread := threading.Thread(target=agent.serve, args=[concurrency], daemon=True)).start()
    try:
        yield agent
    finally:
        agent.stop()
        thread.join(30)
    assert not thread.is_alive()
