"""Speed, measured through real processes. Run it with `make bench`."""

from tests.benchmarks import throughput

SUITES = {"throughput": throughput}
