import pytest
from google.rpc.error_details_pb2 import LocalizedMessage
from grpc_status import rpc_status

from engine_service.messages import catalogue
from ripresa.v1.engine_service_pb2 import ValidateRequest
from tests.support.client import refused
from tests.support.flows import assign, chain, graph, log


@pytest.mark.parametrize(
    ("header", "language"), [("it", "it"), ("ja, sv-SE;q=0.8, en;q=0.5", "sv")]
)
def test_errors_failures_findings_and_steps_come_in_the_callers_language(
    shared, client, organisation, header, language
):
    foreign = shared.client(organisation=organisation, headers={"accept_language": header})
    reasons, steps = catalogue(language)["reason"], catalogue(language)["step"]
    with refused("NOT_FOUND", "flow_not_found") as seen:
        foreign.run("absent")
    assert seen.message == f"{reasons['flow_not_found']} (no flow `absent`)"
    assert rpc_status.from_call(seen.error).details[-1].Unpack(localized := LocalizedMessage())
    assert (localized.locale, localized.message) == (language, reasons["flow_not_found"])

    run = foreign.run(chain(say=log("as {written}"), bad=assign(x="{{ input.x }}")))
    english = client.get(run).failure.message
    assert run.failure.message == f"{reasons['value_missing']} ({english})"
    assert foreign.list_runs()[0].failure == run.failure
    assert [step.message for step in foreign.steps(run.id)] == [
        steps["trigger"],
        "as {written}",
        run.failure.message,
    ]
    [finding] = foreign.engine.Validate(ValidateRequest(graph=graph("", a=log()))).findings
    assert finding.message.startswith(reasons["node_unreachable"])
