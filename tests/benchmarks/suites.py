"""The benchmarks of Ripresa alone. Each module's `measure(rig, scale)` yields named figures."""

from tests.benchmarks import (
    authoring,
    cost,
    everyday,
    growth,
    lists,
    neighbours,
    pages,
    parked,
    queued,
    repairs,
    tenfold,
    webhooks,
    wide,
)

SUITES = {
    "wide": wide,
    "webhooks": webhooks,
    "lists": lists,
    "pages": pages,
    "parked": parked,
    "queued": queued,
    "repairs": repairs,
    "cost": cost,
    "growth": growth,
    "tenfold": tenfold,
    "everyday": everyday,
    "authoring": authoring,
    "neighbours": neighbours,
}
