"""The benchmarks of Ripresa alone. Each module's `measure(rig, scale)` yields named figures."""

from tests.benchmarks import authoring, cost, lists, parked, wide

SUITES = {"wide": wide, "lists": lists, "parked": parked, "cost": cost, "authoring": authoring}
