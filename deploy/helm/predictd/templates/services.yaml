apiVersion: v1
kind: Service
metadata:
  name: {{ include "predictd.name" . }}
  labels: {{- include "predictd.labels" . | nindent 4 }}
  {{- with .Values.service.annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  type: {{ .Values.service.type }}
  selector: {{- include "predictd.selector" . | nindent 4 }}
  ports: {{- include "predictd.ports" . | nindent 4 }}
---
# Its name stands for every ready pod, for clients that balance by themselves. Only it has the
# metrics port, which a load balancer must not publish.
apiVersion: v1
kind: Service
metadata:
  name: {{ include "predictd.name" . }}-headless
  labels:
    {{- include "predictd.labels" . | nindent 4 }}
    app.kubernetes.io/component: headless
spec:
  clusterIP: None
  selector: {{- include "predictd.selector" . | nindent 4 }}
  ports:
    {{- include "predictd.ports" . | nindent 4 }}
    - name: metrics
      port: 8002
      targetPort: metrics
