groups:
  - name: predictd
    rules:
      - alert: PredictdDown
        expr: up{job=~".*predictd.*"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} does not answer"

      # Only the server's own faults: a malformed request is its sender's.
      - alert: PredictdErrors
        expr: |
          sum by (job, model) (rate(predictd_requests_total{status=~"INTERNAL|UNKNOWN|DATA_LOSS"}[5m]))
            / sum by (job, model) (rate(predictd_requests_total[5m])) > 0.01
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value | humanizePercentage }} of requests to {{ $labels.model }} fail in the server"

      # For the whole job, since an overloaded server refuses before it knows the model.
      - alert: PredictdRefusals
        expr: |
          sum by (job) (rate(predictd_refusals_total{reason=~"queue_full|queue_timeout|overloaded|deadline|device_lost"}[5m]))
            / (
              sum by (job) (rate(predictd_unrouted_requests_total[5m]))
              + (sum by (job) (rate(predictd_requests_total[5m])) or 0 * sum by (job) (predictd_build_info))
            ) > 0.01
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of requests are refused for want of capacity"

      # Set the threshold to your own promise.
      - alert: PredictdSlow
        expr: |
          histogram_quantile(0.99,
            sum by (job, model, le) (rate(predictd_request_duration_seconds_bucket[5m]))) > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "One request in 100 to {{ $labels.model }} takes over {{ $value | humanizeDuration }}"

      - alert: PredictdLoadFailed
        expr: increase(predictd_model_loads_total{result="failed"}[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "A model failed to load on {{ $labels.instance }}; `predictctl models` says why"

      # A load that failed before the first scrape shows as no increase, but it does show here.
      - alert: PredictdModelNotReady
        expr: predictd_model_ready == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Version {{ $labels.version }} of {{ $labels.model }} is not served on {{ $labels.instance }}"

      - alert: PredictdPlanCacheThrash
        expr: |
          rate(predictd_plan_cache_misses_total[10m])
            / (rate(predictd_plan_cache_misses_total[10m]) + rate(predictd_plan_cache_hits_total[10m])) > 0.1
          and rate(predictd_plan_cache_evictions_total[10m]) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.model }} plans {{ $value | humanizePercentage }} of its shapes anew; send fewer shapes, or raise --max-cached-plans"
