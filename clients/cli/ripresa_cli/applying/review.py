"""All that would stop one of several flows from being saved, found before the first is."""

from engine_service.core.findings import Findings
from engine_service.core.graph import examine
from engine_service.core.graph.ties import Callee
from ripresa import Client
from ripresa.v1.engine_service_pb2 import ValidateRequest
from ripresa.v1.reason_pb2 import Reason
from ripresa_cli.applying.versions import FlowVersions
from ripresa_cli.files.flows import Checked

_ABOUT_CALLS = (
    Reason.REASON_SUBFLOW_CYCLE,
    Reason.REASON_SUBFLOW_TOO_DEEP,
    Reason.REASON_SUBFLOW_NOT_FOUND,
)


def review(client: Client, checked: list[Checked]) -> FlowVersions:
    """Asks the engine about files that passed the local checks, and gives each its findings."""
    flows = [(each, each.file.graph) for each in checked if each.file]
    versions = FlowVersions(client, {graph.name: graph for _, graph in flows})
    calls = versions.calls_from(map(Callee, versions.files))
    for each, graph in flows:
        # The engine judges calls by the flows that it has, which the files are about to replace.
        # So keep such a finding only if its caller is not one of the files.
        each.findings = [
            finding
            for finding in client.call(ValidateRequest(graph=graph)).findings
            if finding.reason not in _ABOUT_CALLS
            or (finding.chain and finding.chain[0] not in versions.files)
        ]
        if calls[Callee(graph.name)]:
            examine(graph)[2].check_calls(calls, found := Findings(), is_all=True)
            each.findings += [finding for finding in found if finding not in each.findings]
    return versions
