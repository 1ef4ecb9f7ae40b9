# For `promtool test rules`. Each alert has a case that fires it and a near miss that does not.
rule_files: [../../deploy/prometheus/alerts.yml]

tests:
  - name: down, but not for a restart or another job
    interval: 1m
    input_series:
      - {series: 'up{job="predictd", instance="gone"}', values: 1 0 0 0 0}
      - {series: 'up{job="predictd", instance="restarted"}', values: 1 1 1 0 0}
      - {series: 'up{job="other", instance="other"}', values: 0 0 0 0 0}
    alert_rule_test:
      - alertname: PredictdDown
        eval_time: 4m
        exp_alerts:
          - exp_labels: {severity: critical, job: predictd, instance: gone}
            exp_annotations: {summary: gone does not answer}

  - name: the server's errors, but not rare ones or the clients'
    interval: 1m
    input_series:
      - {series: 'predictd_requests_total{job="j", model="bad", status="OK"}', values: 0+90x20}
      - {series: 'predictd_requests_total{job="j", model="bad", status="INTERNAL"}', values: 0+10x20}
      - {series: 'predictd_requests_total{job="j", model="rare", status="OK"}', values: 0+995x20}
      - {series: 'predictd_requests_total{job="j", model="rare", status="INTERNAL"}', values: 0+5x20}
      - {series: 'predictd_requests_total{job="j", model="misused", status="INVALID_ARGUMENT"}', values: 0+9x20}
    alert_rule_test:
      - {alertname: PredictdErrors, eval_time: 4m}
      - alertname: PredictdErrors
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: critical, job: j, model: bad}
            exp_annotations: {summary: 10% of requests to bad fail in the server}

  - name: refusals for capacity, with or without a model, but not for bad requests
    interval: 1m
    input_series:
      - {series: 'predictd_build_info{job="queued"}', values: 1x20}
      - {series: 'predictd_unrouted_requests_total{job="queued"}', values: 0x20}
      - {series: 'predictd_requests_total{job="queued", model="m", status="OK"}', values: 0+80x20}
      - {series: 'predictd_requests_total{job="queued", model="m", status="UNAVAILABLE"}', values: 0+20x20}
      - {series: 'predictd_refusals_total{job="queued", model="m", reason="queue_full"}', values: 0+20x20}
      - {series: 'predictd_build_info{job="flooded"}', values: 1x20}
      - {series: 'predictd_unrouted_requests_total{job="flooded"}', values: 0+50x20}
      - {series: 'predictd_refusals_total{job="flooded", reason="overloaded"}', values: 0+50x20}
      - {series: 'predictd_build_info{job="misused"}', values: 1x20}
      - {series: 'predictd_unrouted_requests_total{job="misused"}', values: 0+50x20}
      - {series: 'predictd_refusals_total{job="misused", reason="unknown_model"}', values: 0+50x20}
    alert_rule_test:
      - alertname: PredictdRefusals
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, job: queued}
            exp_annotations: {summary: 20% of requests are refused for want of capacity}
          - exp_labels: {severity: warning, job: flooded}
            exp_annotations: {summary: 100% of requests are refused for want of capacity}

  - name: a slow tail of 2%, but not of 0.5%
    interval: 1m
    input_series:
      - {series: 'predictd_request_duration_seconds_bucket{job="j", model="slow", le="1"}', values: 0+980x20}
      - {series: 'predictd_request_duration_seconds_bucket{job="j", model="slow", le="5"}', values: 0+1000x20}
      - {series: 'predictd_request_duration_seconds_bucket{job="j", model="slow", le="+Inf"}', values: 0+1000x20}
      - {series: 'predictd_request_duration_seconds_bucket{job="j", model="fast", le="1"}', values: 0+995x20}
      - {series: 'predictd_request_duration_seconds_bucket{job="j", model="fast", le="5"}', values: 0+1000x20}
      - {series: 'predictd_request_duration_seconds_bucket{job="j", model="fast", le="+Inf"}', values: 0+1000x20}
    alert_rule_test:
      - alertname: PredictdSlow
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, job: j, model: slow}
            exp_annotations: {summary: One request in 100 to slow takes over 3s}

  - name: a failed load, until it is old
    interval: 1m
    input_series:
      - {series: 'predictd_model_loads_total{instance="i", result="failed"}', values: 0x4 1x30}
      - {series: 'predictd_model_loads_total{instance="i", result="ok"}', values: 0+1x35}
    alert_rule_test:
      - {alertname: PredictdLoadFailed, eval_time: 4m}
      - alertname: PredictdLoadFailed
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, instance: i, result: failed}
            exp_annotations: {summary: A model failed to load on i; `predictctl models` says why}
      - {alertname: PredictdLoadFailed, eval_time: 30m}

  - name: a model that never loaded, but not one that was slow to
    interval: 1m
    input_series:
      - {series: 'predictd_model_ready{instance="i", model="broken", version="2"}', values: 0x12}
      - {series: 'predictd_model_ready{instance="i", model="large", version="1"}', values: 0x5 1x7}
    alert_rule_test:
      - alertname: PredictdModelNotReady
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: warning, instance: i, model: broken, version: "2"}
            exp_annotations: {summary: Version 2 of broken is not served on i}

  - name: thrash, but not a cache that is filling or that sheds a few one-off shapes
    interval: 1m
    input_series:
      - {series: 'predictd_plan_cache_hits_total{model="thrashing"}', values: 0+50x30}
      - {series: 'predictd_plan_cache_misses_total{model="thrashing"}', values: 0+50x30}
      - {series: 'predictd_plan_cache_evictions_total{model="thrashing"}', values: 0+50x30}
      - {series: 'predictd_plan_cache_hits_total{model="filling"}', values: 0+5x30}
      - {series: 'predictd_plan_cache_misses_total{model="filling"}', values: 0+5x30}
      - {series: 'predictd_plan_cache_evictions_total{model="filling"}', values: 0x30}
      - {series: 'predictd_plan_cache_hits_total{model="shedding"}', values: 0+99x30}
      - {series: 'predictd_plan_cache_misses_total{model="shedding"}', values: 0+1x30}
      - {series: 'predictd_plan_cache_evictions_total{model="shedding"}', values: 0+1x30}
    alert_rule_test:
      - alertname: PredictdPlanCacheThrash
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning, model: thrashing}
            exp_annotations:
              summary: thrashing plans 50% of its shapes anew; send fewer shapes, or raise --max-cached-plans
