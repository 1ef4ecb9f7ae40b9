# Lets an InferenceService say `runtime: predictd`. Its storageUri is a model repository.
apiVersion: serving.kserve.io/v1alpha1
kind: ClusterServingRuntime
metadata:
  name: predictd
spec:
  annotations:
    prometheus.kserve.io/port: "8002"
    prometheus.kserve.io/path: /metrics
  protocolVersions: [v2, grpc-v2]
  # It takes over no format that KServe's own runtimes serve, unless it is asked for by name.
  supportedModelFormats:
    - {name: mxnet, version: "1", autoSelect: true}
    - {name: onnx, version: "1"}
    - {name: tensorflow, version: "1"}
    - {name: tensorflow, version: "2"}
    - {name: triton, version: "2"}
  containers:
    - name: kserve-container
      image: predictd:0.1.0 # Replace it with the name under which you pushed the image.
      args:
        - --model-repository=/mnt/models
        - --host=0.0.0.0
        - --http-port=8080
        - --grpc-port=9000
        - --metrics-port=8002
        - --shutdown-delay-secs=5
      # KServe's own probe only connects, which succeeds while models are loading.
      readinessProbe:
        httpGet: {path: /v2/health/ready, port: 8080}
        periodSeconds: 2
      # Knative moves this probe to the serving port, where gRPC would fail an HTTP request.
      livenessProbe:
        tcpSocket: {port: 8080}
      resources:
        requests: {cpu: "1", memory: 2Gi}
        limits: {cpu: "1", memory: 2Gi}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        readOnlyRootFilesystem: true
        allowPrivilegeEscalation: false
        capabilities: {drop: [ALL]}
        seccompProfile: {type: RuntimeDefault}
