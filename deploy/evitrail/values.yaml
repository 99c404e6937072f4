# See docs/kubernetes.md.

# Build it from the Dockerfile, and push it to your registry. There is no published image.
image: evitrail:0.1.0
imagePullSecrets: []
serviceAccountName: ""

# An existing Secret with EVITRAIL_REDIS_URL, EVITRAIL_STORE_URL, EVITRAIL_KEY (an operator's) and
# EVITRAIL_METRICS_KEY. Only the HTTP server gets the two keys.
secret: evitrail

# For every pod, as in a container's spec: the keys of models' endpoints, AWS_*, OTEL_*.
env: []
envFrom: []

# A ReadWriteMany claim for models, published snapshots and the explorer's labels.
sharedClaim: ""

# The content of topology.yaml. Shards and custom retrievers get their Deployments from it.
topology: {}

# What a pool has unless it says otherwise.
defaults:
  replicas: 2
  # With autoscaling, it grows to this many, by one replica for each `backlog` entries.
  maxReplicas: 0
  backlog: 2
  # The worker that it runs, where that is not the pool's name.
  worker: ""
  image: ""
  # As for `--set`.
  settings: []
  resources:
    requests: {cpu: 100m, memory: 256Mi}
  nodeSelector: {}
  tolerations: []

# A pool that runs a model needs a CPU limit, or it starts a thread for each of the node's cores.
pools:
  understanding: {}
  lexical:
    maxReplicas: 8
    resources:
      requests: {cpu: 500m, memory: 512Mi}
  dense:
    maxReplicas: 8
    resources:
      requests: {cpu: "1", memory: 1Gi}
      limits: {cpu: "2"}
  feedback:
    replicas: 1
    resources:
      requests: {cpu: 250m, memory: 512Mi}
      limits: {cpu: "2"}
  fusion:
    maxReplicas: 8
  rerank:
    maxReplicas: 20
    resources:
      requests: {cpu: "2", memory: 512Mi}
      limits: {cpu: "2"}
  rerank-gpu:
    replicas: 0
    backlog: 32
    worker: rerank
    settings: [workers.rerank.device=cuda]
    resources:
      requests: {cpu: "2", memory: 4Gi}
      limits: {nvidia.com/gpu: 1}
    tolerations: [{key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}]
  selection:
    maxReplicas: 8
  assembly: {}
  ingest:
    replicas: 1
    maxReplicas: 4
    backlog: 128
    resources:
      requests: {cpu: "1", memory: 1Gi}
      limits: {cpu: "4"}
  collector:
    replicas: 1
  http:
    resources:
      requests: {cpu: 500m, memory: 1Gi}
      limits: {cpu: "2"}

monitoring:
  # A PodMonitor and alerts for the Prometheus Operator, and a dashboard for Grafana's sidecar.
  enabled: false
  # Those that your Prometheus selects monitors and rules by.
  labels: {}

autoscaling:
  # With the address of the Prometheus that scrapes this release, KEDA scales pools on backlog.
  prometheusUrl: ""
