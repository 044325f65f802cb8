"""Random graphs that fork, and a recursive walk of them.

Strands cannot see each other, so the oracle needs no scheduler. It walks each branch or pass to its
very end, one after another, noting when each thing would have happened. Then it sorts them by the
time of their ends, finds the one that decides, and drops all that came later.
"""

import heapq
import json
import zlib
from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

from tests.support import flows
from tests.support.oracle import PORTS, Break, End, Failure

WAITS = ["http", "http", "approval", "approval", "delay"]
# Depends on every variable in sight.
_MEASURE = "vars | tojson | length"
_COLLECT = "[item, vars]"
_WAYS = ("need", "need", "tolerate")


def random_graph(chance):
    """As `{id: (kind, fields)}` and a list of `(source, port, target)`."""
    nodes, wires = {"start": ("trigger", {})}, []

    def region(entry, variable, loops, depth, *, is_branch=False):
        outlets = [entry]
        for place in range(chance.randint(1, 3) if depth else 4):
            kinds = [*WAITS, "set", "set", "set", "condition", "join"]
            kinds += ["parallel", "parallel", "foreach", "foreach", "repeat"] * (3 - depth)
            if depth and not place and chance.random() < 0.7:
                kinds = WAITS
            elif depth and chance.random() < 0.4:
                kinds = ["set"]
            elif depth and chance.random() < 0.2:
                kinds = ["break" if loops else "end"]
            id, kind = f"n{len(nodes)}", chance.choice(kinds)
            nodes[id] = (kind, fields := {"n": chance.randint(1, 3), "variable": variable})
            sources = chance.sample(outlets, min(len(outlets), chance.choice([1, 1, 2])))
            wires.extend((*source, id) for source in sources)
            # A second wire from the entry would begin another branch.
            outlets = [] if is_branch and not place else outlets
            ports = PORTS["foreach" if kind == "parallel" else kind]
            outlets += [(id, port) for port in ports if port == ports[0] or chance.random() < 0.6]
            if kind == "parallel":
                count = fields["n"] + chance.randint(0, 1)
                fields |= chance.choice([{}, *({name: chance.randint(1, count)} for name in _WAYS)])
                for index in range(count):
                    own = id if fields.get("need") == 1 else f"{id}_{index}"
                    region((id, "branch"), own, loops, depth + 1, is_branch=True)
            elif kind in ("foreach", "repeat"):
                if kind == "foreach":
                    fields |= {"n": chance.randint(0, 4), "concurrency": chance.randint(1, 3)}
                    fields |= {"tolerate": chance.choice([0, 1, 4])}
                own = id if fields.get("concurrency", 1) > 1 else variable
                region((id, "body"), own, loops + 1, depth + 1)
            if not outlets:
                break

    region(("start", "ok"), "top", 0, 0)
    chance.shuffle(wires)
    return nodes, wires


def spec_of(nodes, wires, *, with_undos=False):
    undo = (
        {"undo": flows.post("http://example.com/undo", body="{{ [vars] }}")} if with_undos else {}
    )

    def node(id, kind, n=0, variable="", **options):
        return {
            "set": flows.assign(**{variable: f"{{{{ {_MEASURE} }}}}{id}"}),
            "delay": flows.delay(n * 11),
            "condition": {"condition": {"when": f"({_MEASURE} + {n}) is even"}},
            "approval": flows.ask(),
            "http": flows.post("http://example.com", body="{{ [vars, steps] }}") | undo,
            "foreach": {"foreach": {"items": str(list(range(n))), "collect": _COLLECT, **options}},
            "repeat": {"repeat": {"times": n}},
            "parallel": flows.parallel(**options),
        }.get(kind, {kind: {}})

    described = " ".join(f"{source}.{port}>{target}" for source, port, target in wires)
    spec = flows.graph(described, **{id: node(id, kind, **it) for id, (kind, it) in nodes.items()})
    spec.limits.visits = 100_000
    return spec


class World(NamedTuple):
    """Whether a call succeeds depends on the call alone. `timing` decides the order of answers."""

    timing: int
    # Of every six calls.
    failures: int = 1
    undos_fail: bool = False

    def agrees(self, id, passes):
        return zlib.crc32(f"{id} {passes}".encode()) % 6 >= self.failures

    def microseconds(self, id, passes):
        return 1 + hash((self.timing, zlib.crc32(f"{id} {passes}".encode()))) % 20_000_000


class Event(NamedTuple):
    """A visit, a request, the summary of a loop that is over, or a pass that is `lost`: one that
    was stopped or tolerated, and so undoes its own work."""

    what: str
    id: str
    passes: tuple
    value: object
    time: int
    # For a request: when it is answered.
    until: int = 0


@dataclass
class Strand:
    time: int = 0
    passes: tuple = ()
    vars: dict = field(default_factory=dict)
    written: dict = field(default_factory=dict)
    # The `http` nodes whose reply it can read.
    replies: set = field(default_factory=set)
    events: list = field(default_factory=list)
    # What ended it early: a `Failure`, a `Break` or an `End`.
    exit: Exception | None = None

    def note(self, what, id, value=None, until=0):
        self.events.append(Event(what, id, self.passes, value, self.time, until))

    def write(self, values):
        self.vars |= values
        self.written |= values


class Oracle:
    def __init__(self, nodes, wires, world):
        self._nodes, self._wires, self._world = nodes, wires, world
        # Whether one strand stopped another, so that the result may depend on the timing.
        self.has_race = False
        # False where the result also depends on what the manual leaves open: the order within one
        # instant, or how far a branch gets while its effect settles.
        self.is_exact = True
        self.root = self._to_its_end(Strand(), ["start"])
        exit = self.root.exit
        self.output = None if type(exit) is Failure else exit.args[0] if exit else self.root.vars

    def _targets(self, id, port):
        return [target for *source, target in self._wires if source == [id, port]]

    def _to_its_end(self, strand, firsts):
        try:
            self._follow(strand, firsts, Counter())
        except (Failure, Break, End) as exit:
            strand.exit = exit
        return strand

    def _follow(self, strand, targets, arrivals):
        for id in targets:
            kind, fields = self._nodes[id]
            arrivals[id] += 1
            if arrivals[id] == (sum(w[2] == id for w in self._wires) if kind == "join" else 1):
                strand.note("visit", id)
                port = self._visit(strand, id, kind, **fields)
                if port in ("error", "rejected") and not self._targets(id, port):
                    raise Failure
                self._follow(strand, self._targets(id, port), arrivals)

    def _visit(self, strand, id, kind, n=0, variable="", concurrency=1, tolerate=0, need=0):
        measure = len(json.dumps(strand.vars, separators=",:"))
        agrees = self._world.agrees(id, strand.passes)
        answered = strand.time + self._world.microseconds(id, strand.passes)
        match kind:
            case "set":
                strand.write({variable: f"{measure}{id}"})
            case "condition":
                return "else" if (measure + n) % 2 else "then"
            case "delay":
                strand.time += n * 11_000_000
            case "approval":
                strand.time = answered
                return "approved" if agrees else "rejected"
            case "http":
                strand.note("request", id, [dict(strand.vars), sorted(strand.replies)], answered)
                strand.time = answered
                strand.replies |= {id} if agrees else set()
                return "ok" if agrees else "error"
            case "break":
                raise Break
            case "end":
                raise End(strand.vars)
            case "parallel":
                firsts = [[first] for first in self._targets(id, "branch")]
                return self._fork(strand, id, firsts, len(firsts), tolerate, need)
            case "foreach" if concurrency > 1:
                firsts = [self._targets(id, "body")] * n
                return self._fork(strand, id, firsts, concurrency, tolerate, 0)
            case "foreach" | "repeat":
                return self._loop(strand, id, n, tolerate)
        return "ok"

    def _loop(self, strand, id, count, tolerate):
        outside, replies = strand.passes, set(strand.replies)
        port, passes, results, failures = "done", 0, [], []
        for index in range(count):
            strand.passes, strand.replies, passes = (*outside, (id, index)), set(replies), index + 1
            try:
                self._follow(strand, self._targets(id, "body"), Counter())
                results.append([index, dict(strand.vars)])
            except Break:
                break
            except Failure:
                failures.append(index)
                if len(failures) > tolerate:
                    port = "error"
                    break
                strand.note("lost", id)
                strand.replies = set(replies)
        strand.passes = outside
        if self._nodes[id][0] == "foreach":
            strand.note(port, id, {"passes": passes, "results": results, "failures": failures})
        return port

    def _fork(self, parent, id, firsts, places, tolerate, need):
        strands, starts, free = [], [], [parent.time] * places
        for index, each in enumerate(firsts):
            starts.append(heapq.heappop(free))
            passes = (*parent.passes, (id, index))
            strand = Strand(starts[-1], passes, dict(parent.vars), replies=set(parent.replies))
            strands.append(self._to_its_end(strand, each))
            heapq.heappush(free, strand.time)

        allowed = len(strands) - need if need else tolerate
        succeeded, failures, ended, exit = [], [], [], None
        for index in sorted(range(len(strands)), key=lambda index: strands[index].time):
            ended.append(index)
            parent.time, exit = strands[index].time, strands[index].exit
            (failures if type(exit) is Failure else succeeded).append(index)
            if type(exit) is Failure and len(failures) <= allowed:
                strands[index].note("lost", id)
                exit = None
            if exit or len(succeeded) == need > 0:
                break
        begun = [i for i, start in enumerate(starts) if start < parent.time or i <= max(ended)]
        self.has_race |= len(ended) < len(strands)
        for index in begun:
            strand, is_stopped = strands[index], index not in ended
            parent.events += self._until(parent.time, strand, exit) if is_stopped else strand.events
            if is_stopped and type(exit) is not Failure:
                parent.events.append(Event("lost", id, strand.passes, None, parent.time))

        if self._nodes[id][0] == "parallel":
            summary = {"finished": [firsts[index][0] for index in succeeded]}
            for index in sorted(succeeded):
                parent.write(strands[index].written)
                parent.replies |= strands[index].replies
        else:
            whole = [index for index in sorted(succeeded) if not strands[index].exit]
            summary = {"passes": len(begun), "results": [[i, strands[i].vars] for i in whole]}
            exit = None if type(exit) is Break else exit
        if type(exit) in (Break, End):
            raise exit
        port = "error" if exit else "done"
        parent.note(port, id, {**summary, "failures": sorted(failures)})
        return port

    def _until(self, time, stopped, exit):
        """What a strand had done when another stopped it."""
        for event in stopped.events:
            settles = type(exit) is Failure and event.time < time <= event.until
            if settles or event.time == time:
                self.is_exact = False
        return [event for event in stopped.events if event.time < time]
