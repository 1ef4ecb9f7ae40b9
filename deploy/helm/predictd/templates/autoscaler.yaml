{{- if .Values.autoscaling.enabled }}
{{- if gt (int .Values.autoscaling.minReplicas) (int .Values.autoscaling.maxReplicas) }}
{{- fail "autoscaling.minReplicas is above autoscaling.maxReplicas" }}
{{- end }}
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: {{ include "predictd.name" . }}
  labels: {{- include "predictd.labels" . | nindent 4 }}
spec:
  scaleTargetRef:
    apiVersion: apps/v1
    kind: Deployment
    name: {{ include "predictd.name" . }}
  minReplicas: {{ int .Values.autoscaling.minReplicas }}
  maxReplicas: {{ int .Values.autoscaling.maxReplicas }}
  metrics:
    - type: Pods
      pods:
        metric: {name: predictd_queue_wait_seconds}
        target:
          type: AverageValue
          averageValue: {{ int .Values.autoscaling.queueWaitMilliseconds }}m
  # Waiting is not proportional to load: it is near zero until a replica is almost full, and then
  # soars. Without these limits the count would swing between its bounds.
  behavior:
    scaleUp:
      policies:
        - {type: Percent, value: 50, periodSeconds: 120}
    scaleDown:
      stabilizationWindowSeconds: 600
      policies:
        - {type: Pods, value: 1, periodSeconds: 300}
{{- end }}
