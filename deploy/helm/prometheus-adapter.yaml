# Values for the prometheus-adapter chart. They give each pod the metric on which the predictd
# chart's autoscaler acts: the mean time that its requests have waited. An idle pod has 0.
rules:
  custom:
    - seriesQuery: predictd_build_info{namespace!="", pod!=""}
      resources:
        overrides:
          namespace: {resource: namespace}
          pod: {resource: pod}
      name: {matches: .*, as: predictd_queue_wait_seconds}
      metricsQuery: >-
        sum by (<<.GroupBy>>) (rate(predictd_queue_duration_seconds_sum{<<.LabelMatchers>>}[2m]))
        / (sum by (<<.GroupBy>>) (rate(predictd_queue_duration_seconds_count{<<.LabelMatchers>>}[2m])) > 0)
        or 0 * sum by (<<.GroupBy>>) (predictd_build_info{<<.LabelMatchers>>})
