"""Times the expression language, in CPU time: `python -m tests.benchmarks.filters [growth] [gaps]`.

`growth` shows that the list filters are linear. `gaps` shows the longest that any filter keeps the
engine's thread, on values of the greatest size.
That takes some minutes, unless the filters to try are named after it.
"""

import gc
import sys
from contextlib import suppress
from time import process_time

from engine_service.core import limits
from engine_service.core.expressions import expression
from engine_service.core.faults import Fault
from engine_service.core.nodes.fields import bare_scope
from engine_service.core.pacing import PACER, Pacer
from tests.support.heavy import LIST_EXPRESSIONS, heavy_expressions, heavy_input, orders


def milliseconds(source, input, repeats):
    evaluate, best = expression(source).evaluate, float("inf")
    for _ in range(repeats):
        start = process_time()
        evaluate(bare_scope(input))
        best = min(best, process_time() - start)
    return best * 1_000


def growth():
    """For each expression, the milliseconds at 1,000 and at 10,000 items."""
    small, large = orders(1_000), orders(10_000)
    return {
        source: (milliseconds(source, small, 9), milliseconds(source, large, 3))
        for source in LIST_EXPRESSIONS
    }


class Stopwatch(Pacer):
    def __init__(self):
        self.last, self.longest = process_time(), 0.0

    def pace(self):
        now = process_time()
        self.last, self.longest = now, max(self.longest, now - self.last)

    def in_subprocess(self, function, *arguments):
        self.pace()
        result = function(*arguments)
        self.last = process_time()
        return result


def gaps(names):
    """For each filter, the most milliseconds between two paces, and where it took them."""
    input = heavy_input(limits.STATE_BYTES)
    # Or each full collection would go through all these values, which no one run could hold.
    gc.freeze()
    found = {}
    for name, sources in heavy_expressions(input).items():
        if names and name not in names:
            continue
        for source in sources:
            evaluate = expression(source).evaluate
            token = PACER.set(watch := Stopwatch())
            with suppress(Fault):
                evaluate(bare_scope(input))
            watch.pace()
            PACER.reset(token)
            found[name] = max(found.get(name, (0, "")), (watch.longest * 1_000, source))
        yield name, *found[name]


def main(parts):
    if "growth" in parts:
        print("| expression | 1,000 items | 10,000 items | ratio |\n|---|---|---|---|")
        for source, (small, large) in growth().items():
            shown = source.replace("|", "\\|")
            print(f"| `{shown}` | {small:.2f} ms | {large:.1f} ms | {large / small:.1f} |")
    if "gaps" in parts:
        for name, longest, source in gaps(set(parts) - {"growth", "gaps"}):
            print(f"{name:14} {longest:6.1f} ms  {source}", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:] or ["growth", "gaps"])
