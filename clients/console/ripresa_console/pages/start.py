"""The form that starts a run: made from the trigger's input schema, or else typed as JSON."""

import secrets
from collections.abc import Mapping
from typing import Any, NamedTuple

from google.protobuf.json_format import MessageToDict

from ripresa import Flow
from ripresa_console import forms
from ripresa_console.page import Page


class StartForm(NamedTuple):
    # Not for a flow that only other flows may start.
    is_offered: bool
    # Empty if the input is typed whole, as JSON.
    inputs: list[forms.Input]
    # Whether the schema has inputs, even if the reader prefers JSON.
    has_inputs: bool
    typed: Mapping[str, str]
    request_id: str


def start_form(page: Page, flow: Flow) -> StartForm:
    [trigger] = (node.trigger for node in flow.proto.graph.nodes if node.HasField("trigger"))
    schema = _with_integers(MessageToDict(trigger.input_schema))
    inputs = [each for each in forms.inputs(schema) if each.key is not None]
    wants_json = "json" in page.request.query or "input" in page.form
    typed = page.form or forms.defaults(inputs, page.language)
    # So that a double click, or a reload, starts one run. An unsent form may yet have arrived.
    earlier_id = page.form.get("request_id") if "unsent" in page.form else None
    request_id = earlier_id or secrets.token_hex(16)
    return StartForm(
        not trigger.subflow_only, [] if wants_json else inputs, bool(inputs), typed, request_id
    )


def _with_integers(value: Any) -> Any:
    """A graph keeps every number as a float, and a choice of 1 must not reach the run as 1.0."""
    if isinstance(value, dict):
        return {key: _with_integers(each) for key, each in value.items()}
    if isinstance(value, list):
        return list(map(_with_integers, value))
    return int(value) if isinstance(value, float) and value.is_integer() else value
