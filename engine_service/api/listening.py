"""Where the engine listens for calls."""

from dataclasses import dataclass
from typing import Any

import grpc

from ripresa import LARGEST_REQUEST

# By the full name of each service, the handlers of its RPCs.
Routes = dict[str, dict[str, "grpc.RpcMethodHandler[Any, Any]"]]

_MOST_PENDING = 10_000
# gRPC hands over the calls of one queue singly, in the order in which they came. Each of these RPCs
# gets a queue of its own, so that it waits behind no burst of another. The rest share one, as every
# queue adds a little to the cost of every call.
_OWN_QUEUE = {"Run", "BatchStream", "Resume", "WaitRun", "WatchRun", "RenewLeases", "Check"}


class CannotListen(Exception):
    pass


@dataclass(frozen=True)
class Listener:
    address: str
    # `None` for plaintext.
    credentials: grpc.ServerCredentials | None
    # Whether other engine processes listen on this address too. If not, an address that is in use
    # must be an error.
    is_shared: bool

    def open(self, routes: Routes) -> grpc.aio.Server:
        options = {
            "grpc.max_receive_message_length": LARGEST_REQUEST,
            # Or gRPC would take in megabytes of a request that nobody has asked for yet.
            "grpc.http2.bdp_probe": 0,
            "grpc.http2.lookahead_bytes": 16 << 10,
            # Calls that the event loop has yet to look at. gRPC cancels any beyond these.
            "grpc.server.max_pending_requests": _MOST_PENDING,
            "grpc.server.max_pending_requests_hard_limit": _MOST_PENDING,
            # A caller whose machine is gone must not keep its replies in memory.
            "grpc.keepalive_time_ms": 60_000,
            "grpc.so_reuseport": int(self.is_shared),
            # Callers that wait for a long time may ping.
            "grpc.http2.min_ping_interval_without_data_ms": 5_000,
            "grpc.keepalive_permit_without_calls": 1,
        }
        server = grpc.aio.server(options=list(options.items()))
        for service, rpcs in routes.items():
            server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler(service, rpcs)])
            queued_apart = {name: rpcs[name] for name in rpcs.keys() & _OWN_QUEUE}
            server.add_registered_method_handlers(service, queued_apart)
        try:
            if self.credentials:
                server.add_secure_port(self.address, self.credentials)
            else:
                server.add_insecure_port(self.address)
        except RuntimeError:
            causes = "is it HOST:PORT, and free" + (
                ", and are the TLS files a pair" if self.credentials else ""
            )
            raise CannotListen(f"cannot listen on {self.address}: {causes}?") from None
        return server
