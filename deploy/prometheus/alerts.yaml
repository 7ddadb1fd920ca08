groups:
  - name: assent
    rules:
      - alert: AssentDown
        expr: absent(up{job="assent"} == 1)
        for: 2m
        labels: {severity: critical}
        annotations: {summary: "No replica answers, so no guarded tool runs."}

      - alert: AssentReplicaDown
        expr: up{job="assent"} == 0
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.instance }} does not answer."}

      - alert: AssentUnavailable
        expr: >
          sum by (instance) (rate(assent_http_responses_total{status="503"}[2m]))
          / sum by (instance) (rate(assent_http_responses_total[2m])) > 0.05
        for: 3m
        labels: {severity: critical}
        annotations: {summary: "{{ $labels.instance }} is overloaded, or cannot reach Postgres or an issuer."}

      # A series begins with its first event, which `increase` does not see.
      - alert: AssentInternalError
        expr: >
          increase(assent_http_responses_total{status="500"}[15m]) > 0
          or (assent_http_responses_total{status="500"} unless assent_http_responses_total{status="500"} offset 15m)
        labels: {severity: critical}
        annotations: {summary: "{{ $labels.instance }} answered 500. Its log has the cause."}

      - alert: AssentDataAltered
        expr: increase(assent_integrity_failures_total[1h]) > 0
        labels: {severity: critical}
        annotations: {summary: "{{ $labels.instance }} met stored data that is not as Assent wrote it."}

      - alert: AssentSlow
        expr: histogram_quantile(0.99, sum by (instance, le) (rate(assent_resolve_seconds_bucket[5m]))) > 0.25
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.instance }} takes over 250 ms for one call in a hundred."}

      # Three quarters of the default ASSENT_MAX_IN_FLIGHT.
      - alert: AssentNearlyFull
        expr: assent_decisions_in_flight > 3072
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.instance }} is close to shedding calls."}

      - alert: AssentPolicyErrors
        expr: sum(rate(assent_decisions_total{code="evaluation_error"}[5m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations: {summary: "Calls are denied because a condition cannot be evaluated."}

      - alert: AssentKeysRefused
        expr: sum(rate(assent_http_responses_total{status="401"}[5m])) > 1
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "Something keeps calling with a wrong or revoked key."}

      # Retries come to be an hour apart.
      - alert: AssentWebhooksFailing
        expr: >
          sum(rate(assent_webhook_attempts_total{status!="delivered"}[1h]))
          / sum(rate(assent_webhook_attempts_total[1h])) > 0.5
        for: 15m
        labels: {severity: warning}
        annotations: {summary: "Most deliveries fail, so approvers may not hear of held calls."}
