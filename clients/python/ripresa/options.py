"""Reads what the protos declare of each RPC and reason. See `options.proto`."""

from typing import Any

from grpc import StatusCode

from ripresa.v1 import (
    admin_service_pb2,
    approval_service_pb2,
    command_service_pb2,
    engine_service_pb2,
    flow_service_pb2,
    options_pb2,
    run_service_pb2,
    sign_in_service_pb2,
    webhook_service_pb2,
)
from ripresa.v1.options_pb2 import Resend

# Those that the engine serves.
SERVICES = [
    engine_service_pb2.DESCRIPTOR.services_by_name["EngineService"],
    flow_service_pb2.DESCRIPTOR.services_by_name["FlowService"],
    run_service_pb2.DESCRIPTOR.services_by_name["RunService"],
    approval_service_pb2.DESCRIPTOR.services_by_name["ApprovalService"],
    command_service_pb2.DESCRIPTOR.services_by_name["CommandService"],
    admin_service_pb2.DESCRIPTOR.services_by_name["AdminService"],
    sign_in_service_pb2.DESCRIPTOR.services_by_name["SignInService"],
    webhook_service_pb2.DESCRIPTOR.services_by_name["WebhookService"],
]


class Undeclared(Exception):
    """An option is missing from the protos, or has a value that means nothing."""


def callers_of(method: Any) -> list[str]:
    return str(_option(method, options_pb2.callers)).split()


def resend_of(method: Any) -> Resend.ValueType:
    return Resend.ValueType(_option(method, options_pb2.resend))


def status_of(reason: Any) -> StatusCode:
    """`reason` is the descriptor of one of `Reason`'s values."""
    name = _option(reason, options_pb2.status)
    if name == "OK" or name not in StatusCode.__members__:
        raise Undeclared(f"the (status) of {reason.name} is {name!r}, which is no error's status")
    return StatusCode[name]


def _option(descriptor: Any, option: Any) -> Any:
    if not (value := descriptor.GetOptions().Extensions[option]):
        raise Undeclared(f"{descriptor.name} needs the option ({option.name}); see options.proto")
    return value
