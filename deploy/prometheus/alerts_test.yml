# promtool test rules deploy/prometheus/alerts_test.yml
rule_files: [alerts.yml]
tests:
  - name: a working fleet raises no alert
    interval: 1m
    input_series:
      - {series: 'up{job="pairwise"}', values: 1+0x40}
      - {series: pairwise_redis_up, values: 1+0x40}
      - {series: pairwise_redis_memory_bytes, values: 90+0x40}
      - {series: pairwise_redis_max_memory_bytes, values: 0+0x40}
      - {series: 'pairwise_runs{status="waiting_for_workers"}', values: 0+0x40}
      - {series: pairwise_slots_wanted, values: 500+0x40}
      - {series: pairwise_worker_stalled_seconds, values: 1+0x40}
      - {series: 'pairwise_cases_total{outcome="b"}', values: 0+100x40}
      - {series: 'pairwise_traces_total{outcome="produced"}', values: 0+0x40}
      - {series: 'pairwise_failures_total{kind="error"}', values: 0+1x40}
      - {series: 'pairwise_failures_total{kind="missing_data"}', values: 0+50x40}
      - {series: pairwise_model_calls_total, values: 0+200x40}
      - {series: pairwise_rate_limited_calls_total, values: 0+2x40}
      - {series: pairwise_cost_usd_total, values: 0+1x40}
    promql_expr_test:
      - {expr: count(ALERTS), eval_time: 40m, exp_samples: []}

  - name: a fleet in every kind of trouble raises all nine
    interval: 1m
    input_series:
      - {series: 'up{job="pairwise"}', values: 0+0x40}
      - {series: pairwise_redis_up, values: 0+0x40}
      - {series: pairwise_redis_memory_bytes, values: 90+0x40}
      - {series: pairwise_redis_max_memory_bytes, values: 100+0x40}
      - {series: 'pairwise_runs{status="waiting_for_workers"}', values: 1+0x40}
      - {series: 'pairwise_slots_wanted{fleet="stuck"}', values: 500+0x40}
      - {series: 'pairwise_cases_total{fleet="stuck",outcome="b"}', values: 7+0x40}
      - {series: 'pairwise_traces_total{fleet="stuck",outcome="produced"}', values: 0+0x40}
      - {series: pairwise_worker_stalled_seconds, values: 0+60x40}
      - {series: 'pairwise_cases_total{outcome="b"}', values: 0+100x40}
      - {series: 'pairwise_failures_total{kind="error"}', values: 0+20x40}
      - {series: pairwise_model_calls_total, values: 0+200x40}
      - {series: pairwise_rate_limited_calls_total, values: 0+50x40}
      - {series: pairwise_cost_usd_total, values: 0+5x40}
    promql_expr_test:
      - expr: count(ALERTS{alertstate="firing"})
        eval_time: 40m
        exp_samples: [{labels: "{}", value: 9}]
