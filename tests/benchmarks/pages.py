"""Milliseconds for a page of the console, over HTTP, with 100,000 runs stored."""

from tests.benchmarks.lists import fill
from tests.benchmarks.timing import milliseconds
from tests.support.flows import ask, chain, log
from tests.support.site import Visitor


def measure(rig, scale):
    client = rig.client(rig.engine())
    fill(rig, client, int(100_000 * scale))
    paths = {
        path: path
        for path in ("/", "/history", "/runs", "/runs?stuck", "/runs?label=region=1", "/flows")
    }
    for nodes in (3, 60, 480):
        client.save(
            chain(name := f"of{nodes}", **{f"n{n}": log() for n in range(nodes - 2)}, q=ask())
        )
        paths[f"a run of {nodes} nodes"] = f"/runs/{client.run(name).id}"
        paths[f"a flow of {nodes} nodes"] = f"/flows/{name}"
    visitor = Visitor(rig.console(), client.token)
    for name, path in paths.items():
        assert visitor.get(path).status == 200, name
        yield f"{name}, ms", milliseconds(lambda path=path: visitor.get(path))
