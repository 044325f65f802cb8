from ripresa_cli import settings
from ripresa_cli.commands.authoring import Files, read_valid, say_findings
from ripresa_cli.commands.calls import change, listing
from ripresa_cli.connection import connect
from ripresa_cli.output import Problem, as_dict, say, say_json


def save(
    files: Files,
    address: settings.Address = "",
    token: settings.Token = "",
    json: settings.Json = False,
) -> None:
    """Save flow files as new versions. If one has errors, none is saved."""
    from ripresa.v1.engine_service_pb2 import ValidateRequest
    from ripresa.v1.flow_service_pb2 import SaveFlowRequest
    from ripresa.v1.graph_pb2 import SEVERITY_ERROR
    from ripresa.v1.reason_pb2 import REASON_SUBFLOW_NOT_FOUND

    checked, saved = read_valid(files), []
    names = {file.graph.name: file for file in checked}
    if "" in names or len(names) < len(checked):
        raise Problem("each flow that is saved needs a `name` of its own")
    with connect(address, token) as client:
        refused = False
        for file in checked:
            findings = client.call(ValidateRequest(graph=file.graph)).findings
            # A sub-flow that is being saved along with its caller is not missing.
            coming = {
                node.id
                for node in file.graph.nodes
                if node.subflow.flow in names and not node.subflow.version
            }
            news = [
                each
                for each in findings
                if each.reason != REASON_SUBFLOW_NOT_FOUND or each.node_id not in coming
            ]
            say_findings(file, news, err=True)
            refused |= any(each.severity == SEVERITY_ERROR for each in findings)
        if refused:
            raise Problem("nothing was saved")
        for file in checked:
            flow = client.call(SaveFlowRequest(graph=file.graph)).flow
            saved.append(as_dict(flow))
            if not json:
                say(f"{flow.name} is at version {flow.version}")
    if json:
        say_json(saved)


def flows(
    address: settings.Address = "", token: settings.Token = "", json: settings.Json = False
) -> None:
    """List the saved flows."""
    from ripresa.v1.flow_service_pb2 import ListFlowsRequest
    from ripresa_cli.report import moment

    listing(
        (address, token, json),
        ListFlowsRequest(page_size=200),
        ("FLOW", "VERSION", "SAVED BY", "SAVED"),
        lambda each: (each.name, str(each.version), each.saved_by, moment(each.save_time)),
    )


def delete_flow(
    name: str,
    address: settings.Address = "",
    token: settings.Token = "",
    json: settings.Json = False,
) -> None:
    """Delete a flow and its schedule. Runs that have begun finish."""
    from ripresa.v1.flow_service_pb2 import DeleteFlowRequest

    change((address, token, json), DeleteFlowRequest(name=name), lambda _: f"deleted {name}")
