# Example alerts on `pairwise metrics`, scraped as the job "pairwise". Set the thresholds to suit your fleet.
groups:
  - name: pairwise
    rules:
      - alert: PairwiseMetricsDown
        expr: up{job="pairwise"} == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The exporter does not answer, so the other alerts are blind and workers do not scale.

      - alert: PairwiseRedisDown
        expr: pairwise_redis_up == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: Redis is away. Every run waits for it.

      - alert: PairwiseRedisNearlyFull
        expr: pairwise_redis_memory_bytes / (pairwise_redis_max_memory_bytes > 0) > 0.8
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Runs wait when Redis is full. Raise maxmemory, or delete ended runs.

      - alert: PairwiseRunWaiting
        expr: pairwise_runs{status="waiting_for_workers"} > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: No worker serves a run. `pairwise doctor` says why.

      - alert: PairwiseNoProgress
        expr: >
          pairwise_slots_wanted > 0
          and sum without (outcome) (increase(pairwise_cases_total[15m]))
            + sum without (outcome) (increase(pairwise_traces_total[15m])) == 0
        for: 15m
        labels: {severity: critical}
        annotations:
          summary: There is work, and none of it has had an outcome for 15 minutes.

      - alert: PairwiseWorkerStalled
        expr: pairwise_worker_stalled_seconds > 120
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A worker stands still. `pairwise doctor` names it.

      - alert: PairwiseCasesFailing
        expr: >
          sum without (kind) (rate(pairwise_failures_total{kind!="missing_data"}[10m]))
            / sum without (outcome) (rate(pairwise_cases_total[10m])) > 0.05
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Over 5% of cases fail. pairwise_failures_total has the kinds.

      - alert: PairwiseRateLimited
        expr: rate(pairwise_rate_limited_calls_total[10m]) > 0.1 * rate(pairwise_model_calls_total[10m])
        for: 15m
        labels: {severity: info}
        annotations:
          summary: A provider keeps answering 429. More workers will not help. State the limit with --rpm or --tpm.

      - alert: PairwiseSpending
        expr: increase(pairwise_cost_usd_total[1h]) > 100
        labels: {severity: warning}
        annotations:
          summary: The fleet has spent over $100 in an hour.
