{{/* Short enough for a Service's name with "-headless" after it. */}}
{{- define "predictd.name" -}}
{{- $name := ternary .Release.Name (printf "%s-predictd" .Release.Name) (contains "predictd" .Release.Name) -}}
{{- $name | trunc 54 | trimSuffix "-" -}}
{{- end }}

{{- define "predictd.selector" -}}
app.kubernetes.io/name: predictd
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "predictd.labels" -}}
{{ include "predictd.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{- define "predictd.image" -}}
{{- $default := printf "%s%s" .Chart.AppVersion (ternary "-cuda" "" (gt (int .Values.gpu.count) 0)) -}}
{{ .Values.image.repository }}:{{ .Values.image.tag | default $default }}
{{- end }}

{{/* In seconds, or nothing if connections never end. */}}
{{- define "predictd.connectionAge" -}}
{{- $age := .Values.maxConnectionAgeSeconds }}
{{- if and (kindIs "invalid" $age) .Values.autoscaling.enabled }}300{{ else if $age }}{{ int $age }}{{ end }}
{{- end }}

{{/* The Secrets in use, by the folder under /etc/predictd in which each is mounted. */}}
{{- define "predictd.secrets" -}}
{{- if and .Values.tls.clientCaSecretName (not .Values.tls.secretName) }}
{{- fail "tls.clientCaSecretName needs tls.secretName" }}
{{- end }}
{{- with .Values.tls.secretName }}
tls: {{ quote . }}
{{- end }}
{{- with .Values.tls.clientCaSecretName }}
client-ca: {{ quote . }}
{{- end }}
{{- with .Values.tokens.secretName }}
tokens: {{ quote . }}
{{- end }}
{{- end }}

{{/* A mesh can balance each call only if it can read them. */}}
{{- define "predictd.ports" -}}
- name: grpc
  port: 8001
  targetPort: grpc
  appProtocol: {{ if .Values.tls.secretName }}tls{{ else }}kubernetes.io/h2c{{ end }}
- name: http
  port: 8000
  targetPort: http
  appProtocol: {{ if .Values.tls.secretName }}https{{ else }}http{{ end }}
{{- end }}
