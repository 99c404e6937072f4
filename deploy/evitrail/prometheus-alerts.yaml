# Every HTTP server reports the whole deployment's figures, so each rule takes their maximum.
groups:
  - name: evitrail
    rules:
      - alert: EvitrailIsSilent
        expr: max by (job) (max_over_time(evitrail_healthy[1d])) unless on (job) evitrail_healthy
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No HTTP server of {{ $labels.job }} can be scraped.
      - alert: EvitrailQueriesFail
        expr: |
          max by (job) (rate(evitrail_requests_total{status="failed"}[5m]))
            / sum by (job) (max by (job, status) (rate(evitrail_requests_total[5m]))) > 0.01
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value | humanizePercentage }} of queries fail. Run `evitrail tail --status failed`."
      - alert: EvitrailPoolIsDown
        expr: max by (job, pool) (evitrail_pool_ready{pool!="feedback"}) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.pool }} has no ready worker."
      - alert: EvitrailIsUnhealthy
        expr: min by (job) (evitrail_healthy) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A worker, a lane, Redis or the store is in trouble. Run `evitrail status`.
      - alert: EvitrailQueriesAreDegradedOrRejected
        expr: |
          sum by (job) (max by (job, status) (rate(evitrail_requests_total{status=~"degraded|rejected"}[5m])))
            / sum by (job) (max by (job, status) (rate(evitrail_requests_total[5m]))) > 0.05
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of queries are degraded or rejected. `evitrail status` names the bottleneck."
      - alert: EvitrailQueriesWait
        expr: max by (job, pool) (evitrail_pool_oldest_wait_seconds{pool!="ingest"}) > 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Queries wait over a second for {{ $labels.pool }}. Add replicas.
      - alert: EvitrailDocumentsWait
        expr: max by (job) (evitrail_pool_oldest_wait_seconds{pool="ingest"}) > 600
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A document event has waited {{ $value | humanizeDuration }}.
      - alert: EvitrailHasNewDeadLetters
        expr: max by (job) (evitrail_dead_letters - min_over_time(evitrail_dead_letters[1h])) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} events were set aside in the last hour. Run `evitrail dead`."
      - alert: EvitrailMissesTraces
        expr: max by (job) (increase(evitrail_missed_spans_total[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: The collector is behind, so the request log and these metrics have gaps.
