"""The mend in the services' event loop leans on gRPC's insides, which an upgrade could change."""

import subprocess
import sys

# In a process of its own, as all of a process's loops share gRPC's one socket.
PASSES_FOR_A_BURST = """
import asyncio, time
import grpc, uvloop
from service_common.event_loop import EventLoop

async def main():
    async def hold(request, context):
        arrived.release()
        await release.wait()
        return request

    arrived, release, server = asyncio.Semaphore(0), asyncio.Event(), grpc.aio.server()
    handlers = {"Hold": grpc.unary_unary_rpc_method_handler(hold)}
    server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler("test", handlers)])
    channel = grpc.aio.insecure_channel(f"127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}")
    await server.start()
    calls = asyncio.gather(*(channel.unary_unary("/test/Hold")(b"") for _ in range(600)))
    for _ in range(600):
        await arrived.acquire()
    release.set()
    passes = 0
    while not calls.done():
        time.sleep(0.01)  # A busy pass.
        await asyncio.sleep(0)
        passes += 1
    print(passes)
    await channel.close()
    await server.stop(None)

uvloop.run(main(), loop_factory=EventLoop)
"""


def test_a_burst_of_events_does_not_take_a_pass_for_each():
    """It takes about ten. On a plain loop it takes over 1,600."""
    command = [sys.executable, "-c", PASSES_FOR_A_BURST]
    assert int(subprocess.check_output(command, timeout=60)) < 600
