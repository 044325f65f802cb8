"""What the two clients share below their methods: where the engine is, and when to try again."""

import os
import time
from functools import cache
from typing import Any, NamedTuple

import tenacity
from google.protobuf import message_factory
from google.protobuf.message import Message

from ripresa.constants import DEFAULT_ADDRESS, LARGEST_REQUEST
from ripresa.errors import Invalid, NotAllowed, Unavailable
from ripresa.options import resend_of
from ripresa.tls import Tls
from ripresa.v1.options_pb2 import RESEND_UNSAFE

CHANNEL_OPTIONS = [
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 1_000),
    # A pool of its own, or a new channel would inherit an old one's wait before reconnecting.
    ("grpc.use_local_subchannel_pool", 1),
    # A long wait must notice an engine whose machine is gone.
    ("grpc.keepalive_time_ms", 30_000),
    ("grpc.http2.max_pings_without_data", 0),
    ("grpc.enable_http_proxy", 0),
    # A run together with its graph can be larger than gRPC's usual 4 MiB.
    ("grpc.max_receive_message_length", 8 << 20),
]


class Rpc(NamedTuple):
    path: str
    response_type: type[Message]
    is_repeatable: bool


class Endpoint:
    def __init__(
        self,
        address: str | None = None,
        token: str | None = None,
        *,
        act_for: str | None = None,
        language: str | None = None,
        tls: Tls | None = None,
        patience: float = 30,
    ) -> None:
        """What is not given comes from `RIPRESA_ADDRESS` and `RIPRESA_TOKEN`, or `ripresa dev`.

        `patience` is how many seconds a call may pause, in all, while the engine is away.
        """
        address = address or os.environ.get("RIPRESA_ADDRESS", "")
        token = token or os.environ.get("RIPRESA_TOKEN", "")
        if not (address and token):
            from ripresa import discovery  # It needs `fcntl`, which not every system has.

            # The token of a `ripresa dev` must never be sent to any other address.
            if dev := discovery.find(address):
                address, token, tls = dev.address, token or dev.token, tls or Tls()
        if not token:
            raise NotAllowed("start `ripresa dev`, or set RIPRESA_ADDRESS and RIPRESA_TOKEN")
        self.address = address or DEFAULT_ADDRESS
        try:
            self._credentials = (tls or Tls.from_environment()).credentials(self.address)
        except (OSError, ValueError) as error:
            raise NotAllowed(f"cannot use the TLS settings: {error}") from None
        self._patience = patience
        self._metadata = metadata_for(token, act_for, language)

    def _retry_policy(self) -> dict[str, Any]:
        """Used only once a call has failed: setting tenacity up costs more than a batched call."""
        return {
            "retry": tenacity.retry_if_exception_type(Unavailable),
            "wait": tenacity.wait_random_exponential(multiplier=0.05, max=1),
            # Only the pauses count: a wait may have been healthy for days between two failures.
            "stop": lambda state: state.idle_for >= self._patience,
            "reraise": True,
        }


def metadata_for(
    token: str, act_for: str | None, language: str | None
) -> tuple[tuple[str, str], ...]:
    headers = {
        "authorization": f"Bearer {token.strip()}",
        "ripresa-act-for": act_for,
        "accept-language": language,
    }
    metadata = tuple((name, value) for name, value in headers.items() if value is not None)
    for name, value in metadata:
        if not (value.isascii() and value.isprintable()):
            raise NotAllowed(f"the `{name}` header can hold only printable ASCII")
    return metadata


@cache
def rpc_for(descriptor: Any) -> Rpc:
    """Each RPC has a request type of its own, so its descriptor says which is meant."""
    for service in descriptor.file.services_by_name.values():
        for method in service.methods:
            if method.input_type is descriptor:
                response_type = message_factory.GetMessageClass(method.output_type)
                # Every request that takes an id is given one, by `with_request_id`.
                repeatable = resend_of(method) != RESEND_UNSAFE
                return Rpc(f"/{service.full_name}/{method.name}", response_type, repeatable)
    raise TypeError(f"{descriptor.name} is not a request")


def with_request_id(request: Any) -> Any:
    """Gives a request an id if it takes one and has none. That is what makes a retry safe."""
    if getattr(request, "request_id", None) == "":
        # In order of time, so that the database adds to the end of its index, not all over it.
        request.request_id = time.time_ns().to_bytes(8).hex() + os.urandom(12).hex()
    return request


def serialized(request: Message) -> bytes:
    """Refuses a request that is too large. gRPC would too, but as if the engine were away."""
    data = request.SerializeToString()
    if len(data) > LARGEST_REQUEST:
        message = f"the request takes {len(data):,} bytes; the limit is {LARGEST_REQUEST >> 20} MiB"
        raise Invalid(message, "payload_too_large")
    return data


def items_of(page: Any) -> Any:
    """The response of every list RPC has its items in its first field."""
    return getattr(page, page.DESCRIPTOR.fields[0].name)
