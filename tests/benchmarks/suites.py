"""The benchmarks of Ripresa alone. Each module's `measure(rig, scale)` yields named figures."""

from tests.benchmarks import authoring, cost, lists, pages, parked, wide

SUITES = {
    "wide": wide,
    "lists": lists,
    "pages": pages,
    "parked": parked,
    "cost": cost,
    "authoring": authoring,
}
