"""What parked runs cost while nothing happens, and how late a timer is."""

import random
import statistics
import time
from datetime import UTC, datetime, timedelta

from tests.benchmarks.timing import cpu_seconds, id_at, resident_megabytes
from tests.support.flows import chain, delay, end, output


def measure(rig, scale):
    client, count = rig.up(inline_delay_seconds=0.001), int(1_000_000 * scale)
    services = {"engine": rig.engines[0], "worker": rig.workers[0]}
    client.run(chain(pause=delay("30d")))
    client.save(chain(pause={"delay": {"until": "{{ input }}"}}, done=end("{{ now }}")))
    for parked in (1, count):
        if parked > 1:
            rig.multiply(
                "waits", parked, run_id=id_at("now()"), wake_at="wake_at - n * interval '1 s'"
            )
            rig.sql("VACUUM ANALYZE ripresa.waits")
        spacing, due = random.Random(0), {}
        for _ in range(max(int(200 * scale), 2)):
            when = datetime.now(UTC) + timedelta(seconds=spacing.uniform(0.2, 0.3 + 5 * scale))
            due[when] = client.run("flow", when.isoformat())
        late = [
            datetime.fromisoformat(output(client.wait(run))) - when for when, run in due.items()
        ]
        lateness = statistics.quantiles(
            [each.total_seconds() for each in late], n=100, method="inclusive"
        )
        yield f"{parked:,} parked: a timer's lateness, p99 ms", 1e3 * lateness[98]

        before, seconds = (
            {name: cpu_seconds(each.pid) for name, each in services.items()},
            10 * scale,
        )
        time.sleep(seconds)
        for name, each in services.items():
            yield f"{parked:,} parked: {name}, MB", resident_megabytes(each.pid)
            yield (
                f"{parked:,} parked: {name}, idle % of a core",
                100 * (cpu_seconds(each.pid) - before[name]) / seconds,
            )
