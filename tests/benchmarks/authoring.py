"""The commands that need no server, each as a whole process."""

import json
import tempfile
from pathlib import Path

from google.protobuf.json_format import MessageToJson

from tests.benchmarks.timing import milliseconds
from tests.benchmarks.wide import many_nodes
from tests.support.shell import ROOT, Shell

ORDER = ROOT / "clients" / "cli" / "ripresa_cli" / "demo" / "order.yaml"


def measure(rig, scale):
    folder = Path(rig.enter_context(tempfile.TemporaryDirectory()))
    shell = Shell(folder, rig.forks)
    cases, times = max(int(1_000 * scale), 1), max(int(5 * scale), 1)
    mocks = {
        "reserve": [{"output": {"body": {"price": 400}}}],
        "sign_off": [{"decision": "approve"}],
        "charge": [{"output": {}}],
        "ship": [{"output": {"body": {"tracking": "t"}}}],
    }

    def case(n):
        input = {
            "shop": "https://example.com",
            "id": n,
            "lines": [{"sku": "a", "quantity": 1}] * (n % 4),
        }
        return {
            "input": input,
            "mocks": mocks,
            "expect": {"output": {"total": 400 * (n % 4), "tracking": "t"}},
        }

    tests = {"flows": [str(ORDER)], "cases": [case(n) for n in range(cases)]}
    (folder / "cases.json").write_text(json.dumps(tests, indent=1))
    (folder / "large.json").write_text(
        MessageToJson(many_nodes(nodes := max(int(2_000 * scale), 3)))
    )
    for name, arguments in {
        "validate, 10 nodes": ["validate", ORDER],
        f"validate, {nodes:,} nodes": ["validate", "large.json"],
        f"test, {cases:,} cases": ["test", "cases.json"],
        "draw as SVG, 10 nodes": ["draw", ORDER, "--format", "svg"],
        f"draw as SVG, {nodes:,} nodes": ["draw", "large.json", "--format", "svg"],
    }.items():
        yield f"ripresa {name}, ms", milliseconds(lambda a=arguments: shell(*a), times)
