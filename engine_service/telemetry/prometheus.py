"""Metrics for Prometheus to scrape."""

from prometheus_client import Counter, Gauge, Histogram, disable_created_metrics, start_http_server

from engine_service.telemetry import Metrics

_SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10, 30, 120)


class PrometheusMetrics(Metrics):
    is_on = True

    def __init__(self, host: str, port: int) -> None:
        disable_created_metrics()  # type: ignore[no-untyped-call]
        self._calls = Histogram(
            "ripresa_call_seconds", "RPCs, to their end.", ["rpc", "code"], buckets=_SECONDS
        )
        self._effects = Histogram(
            "ripresa_effect_seconds", "Attempts at effects.", ["kind", "outcome"], buckets=_SECONDS
        )
        self._runs = Counter("ripresa_runs", "Runs that this engine has ended.", ["outcome"])
        self._held_up = Counter(
            "ripresa_runs_held_up", "Runs held up by a fault of the installation.", ["reason"]
        )
        self._resumes = Counter("ripresa_resumes", "Attempts to resume a run.", ["outcome"])
        self._database = Gauge("ripresa_database_up", "1 while it can store runs.")
        self._serving = Gauge("ripresa_serving", "1 while its health is SERVING.")
        self._memory = Gauge("ripresa_memory_used_ratio", "Of the memory for data, the part taken.")
        self._lag = Gauge("ripresa_queue_lag_seconds", "How overdue the most overdue wait is.")
        self._back_off = Gauge("ripresa_runs_in_back_off", "Runs whose last resume broke.")
        self._in_progress = Gauge("ripresa_runs_in_progress", "Runs, of RIPRESA_RUN_LIMIT.")
        # From zero, or an alert on their increase would miss the first.
        for outcome in ("succeeded", "failed", "cancelled", "abandoned"):
            self._runs.labels(outcome)
        self._held_up.labels("secret_key_missing")
        start_http_server(port, host)

    def call_ended(self, rpc: str, code: str, seconds: float) -> None:
        self._calls.labels(rpc, code).observe(seconds)

    def effect_ended(self, kind: str, outcome: str, seconds: float) -> None:
        self._effects.labels(kind, outcome).observe(seconds)

    def run_ended(self, outcome: str) -> None:
        self._runs.labels(outcome).inc()

    def run_held_up(self, reason: str) -> None:
        self._held_up.labels(reason).inc()

    def resume_ended(self, outcome: str) -> None:
        self._resumes.labels(outcome).inc()

    def database_seen(self, *, is_up: bool) -> None:
        self._database.set(is_up)

    def health_seen(self, *, is_serving: bool) -> None:
        self._serving.set(is_serving)

    def memory_seen(self, used_part: float) -> None:
        self._memory.set(used_part)

    def queue_seen(self, lag_seconds: float, in_back_off: int, in_progress: int) -> None:
        self._lag.set(lag_seconds)
        self._back_off.set(in_back_off)
        self._in_progress.set(in_progress)
