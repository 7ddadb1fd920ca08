# promtool test rules alerts.test.yaml. Each case compares all the alerts that fire.
rule_files: [alerts.yaml]

tests:
  - name: a replica with a few faults of each kind wakes nobody
    interval: 1m
    input_series:
      - {series: 'up{job="assent", instance="a"}', values: 1x27 0 0 1}
      - {series: 'up{job="assent", instance="b"}', values: 1x30}
      - {series: 'assent_http_responses_total{instance="a", status="200"}', values: 0+1000x30}
      - {series: 'assent_http_responses_total{instance="a", status="401"}', values: 0+50x30}
      - {series: 'assent_http_responses_total{instance="a", status="500"}', values: 1x30}
      - {series: 'assent_http_responses_total{instance="a", status="503"}', values: 0+40x30}
      - {series: 'assent_resolve_seconds_bucket{instance="a", le="0.128"}', values: 0+995x30}
      - {series: 'assent_resolve_seconds_bucket{instance="a", le="0.512"}', values: 0+1000x30}
      - {series: 'assent_resolve_seconds_bucket{instance="a", le="+Inf"}', values: 0+1000x30}
      - {series: 'assent_integrity_failures_total{instance="a"}', values: 0x30}
      - {series: 'assent_decisions_in_flight{instance="a"}', values: 10x26 4000x3}
      - {series: 'assent_decisions_total{code="evaluation_error"}', values: 0x25 3x4}
      - {series: 'assent_decisions_total{code="rule_denied"}', values: 0+500x30}
      - {series: 'assent_webhook_attempts_total{status="delivered"}', values: 0+6x30}
      - {series: 'assent_webhook_attempts_total{status="pending"}', values: 0+4x30}
    promql_expr_test:
      - {expr: &firing 'count by (alertname, instance) (ALERTS{alertstate="firing"})', eval_time: 29m, exp_samples: []}

  - name: lasting faults each raise their alert
    interval: 1m
    input_series:
      - {series: 'up{job="assent", instance="a"}', values: 1x30}
      - {series: 'up{job="assent", instance="b"}', values: 0x30}
      - {series: 'assent_http_responses_total{instance="a", status="200"}', values: 0+1000x30}
      - {series: 'assent_http_responses_total{instance="a", status="401"}', values: 0+70x30}
      - {series: 'assent_http_responses_total{instance="a", status="500"}', values: 1x25 2x4}
      - {series: 'assent_http_responses_total{instance="a", status="503"}', values: 0+70x30}
      - {series: 'assent_resolve_seconds_bucket{instance="a", le="0.128"}', values: 0+980x30}
      - {series: 'assent_resolve_seconds_bucket{instance="a", le="0.512"}', values: 0+1000x30}
      - {series: 'assent_resolve_seconds_bucket{instance="a", le="+Inf"}', values: 0+1000x30}
      - {series: 'assent_integrity_failures_total{instance="a"}', values: 0x20 1x9}
      - {series: 'assent_decisions_in_flight{instance="a"}', values: 3500x30}
      - {series: 'assent_decisions_total{code="evaluation_error"}', values: 0+1x30}
      - {series: 'assent_webhook_attempts_total{status="delivered"}', values: 0+4x30}
      - {series: 'assent_webhook_attempts_total{status="pending"}', values: 0+6x30}
    promql_expr_test:
      - expr: *firing
        eval_time: 29m
        exp_samples:
          - {labels: '{alertname="AssentReplicaDown", instance="b"}', value: 1}
          - {labels: '{alertname="AssentUnavailable", instance="a"}', value: 1}
          - {labels: '{alertname="AssentInternalError", instance="a"}', value: 1}
          - {labels: '{alertname="AssentDataAltered", instance="a"}', value: 1}
          - {labels: '{alertname="AssentSlow", instance="a"}', value: 1}
          - {labels: '{alertname="AssentNearlyFull", instance="a"}', value: 1}
          - {labels: '{alertname="AssentPolicyErrors"}', value: 1}
          - {labels: '{alertname="AssentKeysRefused"}', value: 1}
          - {labels: '{alertname="AssentWebhooksFailing"}', value: 1}

  - name: a replica's first internal error is seen
    interval: 1m
    input_series:
      - {series: 'up{job="assent", instance="a"}', values: 1x30}
      - {series: 'assent_http_responses_total{instance="a", status="500"}', values: _x25 1x5}
    promql_expr_test:
      - expr: *firing
        eval_time: 29m
        exp_samples: [{labels: '{alertname="AssentInternalError", instance="a"}', value: 1}]

  - name: the last replica stops answering, and then is no longer listed
    interval: 1m
    input_series:
      - {series: 'up{job="assent", instance="a"}', values: 1x5 0x3 stale}
    promql_expr_test:
      - {expr: *firing, eval_time: 9m, exp_samples: [{labels: '{alertname="AssentDown"}', value: 1}]}
      - {expr: *firing, eval_time: 20m, exp_samples: [{labels: '{alertname="AssentDown"}', value: 1}]}
