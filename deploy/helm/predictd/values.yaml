image:
  # The name under which you pushed the image.
  repository: predictd
  # By default the chart's appVersion, and with GPUs that and "-cuda".
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# Unless autoscaling is on.
replicas: 2

models:
  # Required: any kind of volume that every replica can read, such as
  #   persistentVolumeClaim: {claimName: models, readOnly: true}
  volume: {}
  # The repository's folder within the volume.
  path: ""

# More of predictd's flags, such as --max-queue-requests=64.
extraArgs: []
extraEnv: []
# To fill an emptyDir from object storage, say. The volume is called "models".
initContainers: []

# predictd starts as many threads as the CPU limit has whole cores. Without one it would start one
# for each of the node's. Kubernetes makes the requests equal to the limits, unless you give some.
resources:
  limits: {cpu: 2, memory: 2Gi}

# OpenShift chooses the user itself, so there set runAsUser and runAsGroup to null. An fsGroup would
# change the group and modes of the models' files, unless their volume has `readOnly: true`.
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  seccompProfile: {type: RuntimeDefault}

gpu:
  # For each replica. Above 0, a replica that cannot use its GPUs fails, rather than use the CPU.
  count: 0
  resourceName: nvidia.com/gpu

tls:
  # A Secret with tls.crt and tls.key. It turns on TLS for gRPC and REST.
  secretName: ""
  # A Secret with ca.crt. Clients then need a certificate that it has signed.
  clientCaSecretName: ""

tokens:
  # A Secret whose key `tokens` is a file for --token-file.
  secretName: ""

# Clients connect again after so long, and so find new replicas. 0 is never. By default it is 300
# with autoscaling, whose new replicas would otherwise stay idle, and 0 without.
maxConnectionAgeSeconds: null

shutdown:
  # A stopping pod serves for so long, while it leaves its Services and its clients reconnect,
  delaySeconds: 5
  # and then has so long to answer what it has accepted.
  drainSeconds: 20

service:
  type: ClusterIP
  annotations: {}

disruptionBudget:
  enabled: true
  maxUnavailable: 1

# Needs the Prometheus Operator.
serviceMonitor:
  enabled: false
  interval: 15s
  labels: {}

# Needs the ServiceMonitor, and prometheus-adapter with ../prometheus-adapter.yaml.
autoscaling:
  enabled: false
  minReplicas: 2
  maxReplicas: 10
  # The mean wait in the queue that is aimed for.
  queueWaitMilliseconds: 50

podAnnotations: {}
podLabels: {}
serviceAccountName: ""
runtimeClassName: ""
nodeSelector: {}
tolerations: []
affinity: {}
