"""Random valid graphs, and the plainest walk there is: a recursive one."""

import zlib
from collections import Counter

from hypothesis import strategies as st

from tests.support import flows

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
