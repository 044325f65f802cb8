"""Flows that the first release accepted, and that are refused on save."""

from tests.support.flows import ask, assign, chain, delay, end, graph, listen, log, post, trigger

CLOSED = {"properties": {"amount": {}}, "additionalProperties": False}


def choice(when, **nodes):
    """Gives whether `when` held, after these nodes."""
    spec = chain(**nodes, it={"condition": {"when": when}})
    rest = graph("it.then>yes it.else>no", start=None, yes=end(True), no=end(False))
    spec.MergeFrom(rest)
    return spec


def untaken(node):
    """The node is on a branch that a run with no `input.go` does not take."""
    return graph("start>it it.then>x", it={"condition": {"when": "input.go"}}, x=node)


# Each with the output that it gives for the input `{}`.
LENIENT = [
    (choice("steps.q.outcom == 'approved'", q=ask()), False),
    (choice("steps.get.bdy is defined", get=post("https://example.com")), False),
    (choice("steps.keep.n == 1", keep=assign(n=1)), False),
    (choice("input.amont > 5", start=trigger(input_schema=CLOSED)), False),
    (choice("true", pause=delay("0M")), True),
    (untaken({"condition": {"when": "'yes'"}}), {}),
    (untaken({"condition": {"when": "input.list | length"}}), {}),
    (untaken({"foreach": {"items": "'a,b'"}}), {}),
    (untaken(log("{{ 1 / 0 }}")), {}),
    (untaken(listen("{{ ['a'] }}")), {}),
    (untaken(listen("{{ [input.id] }}")), {}),
    (untaken(ask("{{ null }}")), {}),
    (untaken(ask(description="x" * 70_000)), {}),
]

# `parked.sql` holds a run of each, made by that release, whose wait has been answered.
PARKED = [
    chain(
        "approval",
        start=trigger(input_schema={"properties": {"by": {"format": "email"}}}),
        q=ask("{{ input.title }}", form={"properties": {"day": {"format": "date"}}}),
        pause=delay("0M"),
        done=end("{{ [input.by, steps.q.decisions[0].form.day, steps.q.outcom is defined] }}"),
    ),
    chain("signal", wait=listen("{{ [input.id] }}"), done=end("{{ steps.wait }}")),
]
