"""The stack machine against the plainest walk there is: a recursive one."""

import zlib
from collections import Counter

from hypothesis import given, settings
from hypothesis import strategies as st

from engine_service.core import needs
from ripresa.v1.reason_pb2 import Reason
from tests.support import flows
from tests.support.flows import validate
from tests.support.walking import verdict, walk

PORTS = {
    "set": ["ok"],
    "join": ["ok"],
    "delay": ["ok"],
    "condition": ["then", "else"],
    "approval": ["approved", "rejected"],
    "http": ["ok", "error"],
    "foreach": ["done", "error"],
    "repeat": ["done", "error"],
    "break": [],
    "end": [],
}


@st.composite
def graphs(draw):
    """Any valid graph: as `{id: (kind, n)}` and a list of `(source, port, target)`."""
    nodes, wires = {"start": ("trigger", 0)}, []

    def region(entry, depth):
        outlets = [entry]
        for _ in range(draw(st.integers(1 if depth else 3, 6 - depth))):
            kinds = ["set", "join", "delay", "condition", "approval", "http", "set", "condition"]
            kinds += ["foreach", "repeat"] * (depth < 3) + ["break" if depth else "end"]
            id, kind = f"n{len(nodes)}", draw(st.sampled_from(kinds))
            nodes[id] = (kind, draw(st.integers(kind == "repeat", 3)))
            sources = draw(st.lists(st.sampled_from(outlets), min_size=1, max_size=3, unique=True))
            wires.extend((*source, id) for source in sources)
            outlets += [(id, port) for port in PORTS[kind]]
            if kind in ("foreach", "repeat"):
                region((id, "body"), depth + 1)

    region(("start", "ok"), 0)
    return nodes, draw(st.permutations(wires))


def spec_of(nodes, wires):
    def node(kind, n):
        return {
            "trigger": {"trigger": {}},
            "set": flows.assign(n="{{ vars.n | default(0) + 1 }}"),
            "join": {"join": {}},
            "delay": flows.delay(n * 11),
            "condition": {"condition": {"when": f"(vars.n | default(0) + {n}) is even"}},
            "approval": flows.ask("{{ steps | tojson | length }}"),
            "http": flows.post("http://example.com", body="{{ [vars, now] }}"),
            "foreach": {"foreach": {"items": str(["x"] * n), "collect": "[item, index, vars]"}},
            "repeat": {"repeat": {"times": n, "every": "7s"}},
            "break": {"break": {}},
            "end": {"end": {}},
        }[kind]

    described = " ".join(f"{source}.{port}>{target}" for source, port, target in wires)
    return flows.graph(described, **{id: node(*what) for id, what in nodes.items()})


def world():
    """Says yes or no to each call on a node, the same way every time."""
    calls = Counter()

    def agrees(id):
        calls[id] += 1
        return zlib.crc32(f"{id} {calls[id]}".encode()) % 5 > 0

    return agrees


def machine(nodes, wires, **options):
    agrees = world()

    def answer(id, need):
        if isinstance(need, needs.Effect):
            failure = needs.NodeFault(Reason.REASON_HTTP_STATUS, "no")
            return needs.Reply({"status": 200}) if agrees(id) else failure
        return verdict("approved" if agrees(id) else "rejected")

    return walk(spec_of(nodes, wires), answer=answer, **options)


class Break(Exception):
    pass


class Failure(Exception):
    pass


class End(Exception):
    pass


def recursive_walk(nodes, wires):
    visits, variables, agrees = [], {}, world()

    def follow(id, port, arrivals, required=False):
        targets = [target for *source, target in wires if source == [id, port]]
        if required and not targets:
            raise Failure
        for target in targets:
            visit(target, arrivals)

    def visit(id, arrivals):
        kind, n = nodes[id]
        arrivals[id] += 1
        if arrivals[id] != (sum(wire[2] == id for wire in wires) if kind == "join" else 1):
            return
        visits.append(id)
        port = "ok"
        match kind:
            case "set":
                variables["n"] = variables.get("n", 0) + 1
            case "condition":
                port = "else" if (variables.get("n", 0) + n) % 2 else "then"
            case "approval":
                port = "approved" if agrees(id) else "rejected"
            case "http":
                port = "ok" if agrees(id) else "error"
            case "break":
                raise Break
            case "end":
                raise End
            case "foreach" | "repeat":
                port = "done"
                try:
                    for _ in range(n):
                        follow(id, "body", Counter())
                except Break:
                    pass
                except Failure:
                    port = "error"
        follow(id, port, arrivals, required=port in ("error", "rejected"))

    try:
        visit("start", Counter())
    except End:
        pass
    except Failure:
        return visits, None
    return visits, variables


@settings(max_examples=400)
@given(graphs())
def test_the_machine_visits_nodes_in_the_order_of_a_recursive_walk(graph):
    visits, output = recursive_walk(*graph)
    walked = machine(*graph)
    assert walked.visits == visits
    assert [step.position for step in walked.steps] == list(range(len(visits)))
    if output is None:
        assert walked.reason in ("http_status", "approval_rejected")
    else:
        assert walked.output == output


@settings(max_examples=200)
@given(graphs())
def test_storing_the_continuation_between_any_two_moves_changes_nothing(graph):
    assert machine(*graph, reload=True) == machine(*graph)


@settings(max_examples=100)
@given(graphs(), st.data())
def test_reading_a_node_that_did_run_earlier_is_never_refused(graph, data):
    nodes, wires = graph
    visits = list(dict.fromkeys(recursive_walk(nodes, wires)[0]))
    readers = [id for id in visits if nodes[id][0] == "set"]
    if readers:
        reader, spec = data.draw(st.sampled_from(readers)), spec_of(nodes, wires)
        earlier = [f"steps.{id} is defined" for id in visits[: visits.index(reader)]]
        spec.nodes[list(nodes).index(reader)].set.values["m"] = f"{{{{ [{', '.join(earlier)}] }}}}"
        assert validate(spec).errors == []
