{{- if not .Values.models.volume }}
{{- fail "models.volume is required, as in --set models.volume.persistentVolumeClaim.claimName=models" }}
{{- end }}
{{- $secrets := include "predictd.secrets" . | fromYaml }}
{{- $resources := deepCopy (.Values.resources | default dict) }}
{{- if .Values.gpu.count }}
{{- $resources = merge $resources (dict "limits" (dict .Values.gpu.resourceName (int .Values.gpu.count))) }}
{{- end -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "predictd.name" . }}
  labels: {{- include "predictd.labels" . | nindent 4 }}
spec:
  {{- if not .Values.autoscaling.enabled }}
  replicas: {{ int .Values.replicas }}
  {{- end }}
  strategy:
    # A spare GPU for the new pod may never come, so there an old pod makes room.
    rollingUpdate: {maxSurge: 1, maxUnavailable: {{ if .Values.gpu.count }}1{{ else }}0{{ end }}}
  selector:
    matchLabels: {{- include "predictd.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "predictd.labels" . | nindent 8 }}
        {{- with .Values.podLabels }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      {{- with .Values.podAnnotations }}
      annotations: {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      automountServiceAccountToken: false
      # A Service called predictd-metrics, say, would set PREDICTD_METRICS_PORT to a URL.
      enableServiceLinks: false
      # A run cannot be interrupted, and is given 5 seconds more.
      terminationGracePeriodSeconds: {{ add .Values.shutdown.delaySeconds .Values.shutdown.drainSeconds 10 }}
      securityContext: {{- toYaml (.Values.podSecurityContext | default dict) | nindent 8 }}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "predictd.selector" . | nindent 14 }}
      {{- with .Values.image.pullSecrets }}
      imagePullSecrets:
        {{- range . }}
        - name: {{ quote . }}
        {{- end }}
      {{- end }}
      {{- range $key := list "serviceAccountName" "runtimeClassName" "nodeSelector" "tolerations" "affinity" "initContainers" }}
      {{- with get $.Values $key }}
      {{ $key }}: {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- end }}
      containers:
        - name: predictd
          image: {{ include "predictd.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - {{ printf "--model-repository=/models/%s" .Values.models.path | clean | quote }}
            # With the mode given, an empty repository is waited on.
            - --model-control-mode=poll
            - --host=0.0.0.0
            - --device={{ if .Values.gpu.count }}cuda{{ else }}cpu{{ end }}
            - --log-format=json
            - --shutdown-delay-secs={{ int .Values.shutdown.delaySeconds }}
            - --exit-timeout-secs={{ int .Values.shutdown.drainSeconds }}
            {{- with include "predictd.connectionAge" . }}
            - --max-connection-age-secs={{ . }}
            {{- end }}
            {{- if .Values.tls.secretName }}
            - --tls-cert=/etc/predictd/tls/tls.crt
            - --tls-key=/etc/predictd/tls/tls.key
            {{- end }}
            {{- if .Values.tls.clientCaSecretName }}
            - --tls-client-ca=/etc/predictd/client-ca/ca.crt
            {{- end }}
            {{- if .Values.tokens.secretName }}
            - --token-file=/etc/predictd/tokens/tokens
            {{- end }}
            {{- range .Values.extraArgs }}
            - {{ quote . }}
            {{- end }}
          {{- with .Values.extraEnv }}
          env: {{- toYaml . | nindent 12 }}
          {{- end }}
          ports:
            - {name: http, containerPort: 8000}
            - {name: grpc, containerPort: 8001}
            - {name: metrics, containerPort: 8002}
          # The metrics port never has TLS. The server is live before its models have loaded.
          startupProbe:
            httpGet: {path: /v2/health/live, port: metrics}
            periodSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /v2/health/live, port: metrics}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /v2/health/ready, port: metrics}
            periodSeconds: 2
            timeoutSeconds: 2
          resources: {{- toYaml $resources | nindent 12 }}
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: models, mountPath: /models, readOnly: true}
            {{- range $folder, $_ := $secrets }}
            - {name: {{ $folder }}, mountPath: /etc/predictd/{{ $folder }}, readOnly: true}
            {{- end }}
      volumes:
        - name: models
          {{- toYaml .Values.models.volume | nindent 10 }}
        {{- range $folder, $secret := $secrets }}
        - name: {{ $folder }}
          secret:
            secretName: {{ quote $secret }}
            # Readable without an fsGroup. No other container has it mounted.
            defaultMode: 0444
        {{- end }}
