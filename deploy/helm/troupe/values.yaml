# No image is published: build the Dockerfile, and push it to a registry of yours.
image:
  repository: troupe
  # By default the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# A Hugging Face id, or a path in one of extraVolumeMounts.
model: HuggingFaceTB/SmolLM2-360M-Instruct
# Further arguments of `troupe serve`, such as [--max-model-len, 8192].
extraArgs: []
extraEnv: []
extraVolumes: []
extraVolumeMounts: []

replicas: 2
# For each pod, with the CUDA image. Several need --tensor-parallel-size or --data-parallel-size.
gpus: 0
# On a CPU, the KV cache grows to half of the memory that the limit leaves after the weights.
resources:
  requests: {cpu: "2", memory: 4Gi}
  limits: {memory: 4Gi}
runtimeClassName: ""
nodeSelector: {}
tolerations: []
affinity: {}
podAnnotations: {}

service:
  type: ClusterIP
  port: 8000

# A Secret with the keys of which clients must send one, each on a line.
apiKey:
  secret: ""
  key: api-key
# A Secret with a token for gated models.
huggingFaceToken:
  secret: ""
  key: token

# Without a claim, each new pod downloads the model.
modelCache:
  existingClaim: ""
  # Makes a claim, which all pods share.
  create: false
  size: 50Gi
  storageClass: ""
  accessMode: ReadWriteMany

probes:
  # To download and load the model.
  startupSeconds: 1800
  # Of a red /health, before the container is restarted. The server restarts its workers itself.
  unhealthySeconds: 600

shutdown:
  # A pod that is deleted still takes requests for so long, while the news spreads.
  delaySeconds: 10
  # Then open requests get so long to finish.
  timeoutSeconds: 120

# An update needs room for one more pod. With no GPU to spare, exchange the two numbers.
rollingUpdate:
  maxSurge: 1
  maxUnavailable: 0
disruptionBudget:
  enabled: true
  maxUnavailable: 1

# The cache of prefixes that all pods share.
kvStore:
  sizeGiB: 4
  # A Valkey that only this release's servers may reach.
  valkey:
    enabled: false
    image: valkey/valkey:9.1
  # A Secret. Its "kv-secret" signs the blocks. For a store of yours, it also has "url"
  # (redis://:PASSWORD@HOST:PORT). For the chart's Valkey, it has a "password" of letters and
  # digits instead, and is made if none is named.
  secret: ""

# vLLM's router, which takes the Service's requests and chooses a pod for each.
router:
  enabled: false
  image: vllm/vllm-router:v0.1.17
  replicas: 1
  policy: cache_aware
  extraArgs: []
  resources:
    requests: {cpu: 500m, memory: 512Mi}

# Needs the Prometheus Operator.
serviceMonitor:
  enabled: false
  interval: 15s
  labels: {}
