"""Every RPC and reason declares in the protos what the engine and the client need to know of it."""

import pytest

from engine_service.server import HANDLERS
from ripresa import options
from ripresa.transport import rpc_for
from ripresa.v1 import agent_service_pb2
from ripresa.v1.options_pb2 import RESEND_SAFE_WITH_REQUEST_ID
from ripresa.v1.reason_pb2 import Reason
from tests.support.shell import ROOT

METHODS = [method for service in options.SERVICES for method in service.methods]


def test_every_service_but_the_agents_is_declared_and_served():
    files = {path.name for path in ROOT.glob("protos/ripresa/v1/*_service.proto")}
    declared = {service.file.name.rpartition("/")[2] for service in options.SERVICES}
    assert declared == files - {"agent_service.proto"}
    assert set(HANDLERS) == set(options.SERVICES)


def test_a_call_needs_a_request_id_to_be_repeated_exactly_if_it_takes_one():
    needing = {m.name for m in METHODS if options.resend_of(m) == RESEND_SAFE_WITH_REQUEST_ID}
    taking = {m.name for m in METHODS if "request_id" in m.input_type.fields_by_name}
    assert needing == taking | {"Batch", "BatchStream"}


def test_the_client_repeats_no_call_that_creates_deletes_or_retries():
    unsafe = {m.name for m in METHODS if not rpc_for(m.input_type).is_repeatable}
    assert unsafe >= {m.name for m in METHODS if m.name.startswith(("Create", "Delete", "Retry"))}
    assert unsafe.isdisjoint({"Run", "Decide", "GetRun"})


def test_a_missing_declaration_is_an_error_that_names_it():
    [execute] = agent_service_pb2.DESCRIPTOR.services_by_name["AgentService"].methods
    with pytest.raises(options.Undeclared, match=r"Execute needs the option \(callers\)"):
        options.callers_of(execute)
    with pytest.raises(options.Undeclared, match=r"Execute needs the option \(resend\)"):
        options.resend_of(execute)
    with pytest.raises(options.Undeclared, match=r"REASON_UNSPECIFIED needs the option \(status\)"):
        options.status_of(Reason.DESCRIPTOR.values_by_number[0])
