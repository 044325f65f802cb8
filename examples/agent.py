"""An agent for `action` nodes: a pretend cloud that keeps its servers in memory.

ripresa admin save-connection cloud pull://
RIPRESA_TOKEN=$(ripresa admin add-token --agent cloud) python examples/agent.py
"""

import itertools
from dataclasses import dataclass

import ripresa


@dataclass
class Server:
    name: str
    size: str
    polls: int = 0


agent = ripresa.Agent()
servers: dict[str, Server] = {}
numbers = itertools.count(1)
# What each idempotency key has made. A real agent stores this in the same transaction as the work.
made: dict[str, str] = {}


def find(id: str) -> Server:
    if id not in servers:
        raise ripresa.Refuse(f"no server {id}")
    return servers[id]


# These are async so that they take turns in one thread. Plain functions each get a thread.
@agent.command
async def create_server(name: str, size: str, call: ripresa.Call) -> dict[str, str]:
    if call.idempotency_key not in made:
        id = made[call.idempotency_key] = f"srv-{next(numbers)}"
        servers[id] = Server(name, size)
    return {"id": made[call.idempotency_key]}


@agent.command
async def get_server(id: str) -> dict[str, str]:
    """A server is built by the third time it is asked after. A `huge` one then fails to boot."""
    server = find(id)
    server.polls += 1
    if server.polls < 3:
        return {"status": "building"}
    return {"status": "failed" if server.size == "huge" else "ready"}


@agent.command
async def delete_server(id: str) -> None:
    servers.pop(id, None)


@agent.command
async def list_servers() -> dict[str, list[str]]:
    return {"ids": list(servers)}


@agent.command
async def snapshot_server(id: str, call: ripresa.Call) -> dict[str, str]:
    if call.idempotency_key not in made:
        made[call.idempotency_key] = f"{find(id).name}-{next(numbers)}"
    return {"snapshot": made[call.idempotency_key]}


if __name__ == "__main__":
    print("waiting for commands; Ctrl-C stops", flush=True)
    agent.serve()
