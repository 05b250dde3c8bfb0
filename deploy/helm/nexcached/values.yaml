# Read only by a chart that depends on this one with "condition: nexcached.enabled".
enabled: true

# standalone installs a cache behind a Service.
# sidecar installs no pod: it is for a chart that depends on this one and includes "nexcached.sidecar".
mode: standalone

image: nexcached:local

# nexcached's settings, by their names less NEXCACHED_, such as {TTL: 5m}.
settings: {}
# Secrets and ConfigMaps with more settings, by their full names. Those above win.
envFrom: []

# More volumes for the pod, and their mounts in nexcached's container: for a secret's file, or a private CA.
volumes: []
volumeMounts: []

# Makes all pods one cache, on a Valkey that you run.
fleet:
  enabled: false
  secret: nexcached-valkey # its key "url" holds VALKEY_URL
  namespace: "" # VALKEY_NAMESPACE; by default the release's namespace and name

# For the Prometheus Operator.
podMonitor:
  enabled: false
  labels: {} # those that your Prometheus selects monitors by

standalone:
  replicas: 1 # more need fleet mode
  cpu: 250m
  memory: 1Gi # the cache sizes itself from this
  tokenSecret: nexcached-token # its key "token" holds TOKEN; settings.TOKEN_FILE replaces it, and with TOKENS_FILE it may be ""
  storage: 4Gi # for two dumps; keep it at four times the memory
  storageClass: "" # by default the cluster's
  networkPolicy:
    enabled: true
    monitoringNamespace: monitoring # may reach the admin port
    mesh: false # admits the same callers through Istio's ambient mode or Linkerd
  podAnnotations: {}
  # Any of affinity, imagePullSecrets, nodeSelector, priorityClassName, tolerations and topologySpreadConstraints.
  pod: {}

sidecar:
  cpu: 50m
  memory: 128Mi # the cache sizes itself from this, and its ephemeral storage follows
  # The limit on ephemeral storage binds the whole pod if no other container has one. Turn it off
  # if the app has none, and may write more than the sidecar's request to logs and scratch files.
  limitStorage: true
