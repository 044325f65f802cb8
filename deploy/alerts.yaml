# Prometheus rules for one installation, whose engines are scraped as the job `ripresa`.
# Every engine reports the same queue, so those gauges take max, not sum.
groups:
  - name: ripresa
    rules:
      - alert: RipresaHasNoEngine
        expr: absent(up{job="ripresa"} == 1)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No engine can be scraped.

      - alert: RipresaHasNoDatabase
        expr: ripresa_database_up == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot store runs. Its log says why."

      - alert: RipresaLacksAKey
        expr: >-
          (ripresa_serving == 0 and ripresa_database_up == 1)
          or on (instance) increase(ripresa_runs_held_up_total[5m]) > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} has no key for some stored credentials, and their runs wait."
          description: Restart it with the right RIPRESA_SECRET_KEYS, or save the connections again.

      - alert: RipresaQueueIsBehind
        expr: max(ripresa_queue_lag_seconds) > 60
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: A run is {{ $value | humanizeDuration }} overdue.
          description: No worker is running, it cannot reach an engine, or it is behind.

      - alert: RipresaIsUnavailable
        expr: sum(rate(ripresa_call_seconds_count{code="UNAVAILABLE"}[2m])) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Calls are answered with UNAVAILABLE. Look at the database.

      - alert: RipresaRunsAreInBackOff
        expr: max(ripresa_runs_in_back_off) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The last resume of {{ $value }} runs broke.
          description: "`ripresa runs --stuck` lists them. The fifth break in a row fails a run."

      - alert: RipresaAbandonedRuns
        expr: sum(increase(ripresa_runs_total{outcome="abandoned"}[15m])) > 0
        labels: {severity: critical}
        annotations:
          summary: Runs have failed with resume_attempts_exhausted.
          description: Mend the cause, and then `ripresa retry` each.

      - alert: RipresaHasInternalErrors
        # The second half catches a series' first error, which `increase` cannot see.
        expr: >-
          increase(ripresa_call_seconds_count{code="INTERNAL"}[10m]) > 0
          or (ripresa_call_seconds_count{code="INTERNAL"}
          unless ripresa_call_seconds_count{code="INTERNAL"} offset 10m)
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.rpc }} broke in {{ $labels.instance }}. Its log has the details."

      - alert: RipresaIsNearlyFull
        # One organisation is refused at half of RIPRESA_RUN_LIMIT, by default 5,000, or of the memory.
        expr: ripresa_runs_in_progress > 4000 or ripresa_memory_used_ratio > 0.4
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} will soon refuse runs. Add engines, or raise the limit."

      - alert: RipresaRunsAreFailing
        expr: >-
          sum(rate(ripresa_runs_total{outcome="failed"}[15m]))
          / sum(rate(ripresa_runs_total[15m])) > 0.25
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the runs that end are failures."
