# docs/kubernetes.md has examples. Only image.repository and kafka.bootstrapServers are required.

image:
  # Where you have pushed the image that the Dockerfile builds.
  repository: ""
  # If empty, the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

replicas: 2

kafka:
  bootstrapServers: ""
  # Client settings, such as security.protocol, for the workers and for commands run in their pods.
  config: {}
  # Secrets to mount at /mnt/kafka/NAME, for those settings. Connectors cannot refer to them.
  secrets: []

# Further settings of the worker file. group.id is NAMESPACE.NAME unless it is given here.
config: {}

# By name, each as the spec of a Strimzi KafkaConnector: class, config and optionally state.
connectors: {}

# Secrets to mount at /mnt/secrets/NAME. A connector can name their files, and refer to a key
# as ${directory:/mnt/secrets/NAME:KEY}.
secrets: []

# What connectors may read through Kubernetes' API, in the release's namespace, as
# ${secrets:NAME:KEY} and ${configmaps:NAME:KEY}. With neither, the pods get no token for it.
rbac:
  secrets: []
  configMaps: []

# The REST API and the status page. Without usersSecret or allowUnauthenticated, they listen on
# the pod's loopback address and have no Service.
api:
  # A Secret whose key users.properties has a line user=password for each user.
  usersSecret: ""
  # A Secret of type kubernetes.io/tls, to serve https.
  tlsSecret: ""
  # Lets whoever can reach the pods change connectors, and so read the Secrets that those may use.
  allowUnauthenticated: false
  # Host names beside the Service's own that an API without passwords or TLS answers to.
  allowedHosts: []

# "[::]" in a cluster that has only IPv6.
listenAddress: 0.0.0.0

# Room for large transactions and keyless tables, in each pod. It is also the default of each
# declared connector's spill.max.bytes.
spill:
  gibibytes: 10
  # If set, each pod gets a volume of that class. If not, it uses its node's disk.
  storageClassName: ""

monitoring:
  # These two need the Prometheus Operator.
  serviceMonitor:
    enabled: false
    interval: 30s
    labels: {}
  # The rules cover every release, so enable them in one.
  alerts:
    enabled: false
    labels: {}
  # A ConfigMap for Grafana's dashboard sidecar.
  dashboard:
    enabled: false
    labels:
      grafana_dashboard: "1"

podDisruptionBudget:
  enabled: true
  maxUnavailable: 1

# Allow 128 MiB for each busy connector that one worker may have to run.
resources:
  requests:
    cpu: 250m
    memory: 256Mi
  limits:
    memory: 1Gi

serviceAccount:
  # An existing account to use. If empty, the chart creates one.
  name: ""
  annotations: {}

# On OpenShift, set runAsUser, runAsGroup and fsGroup to null.
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65534
  runAsGroup: 65534
  fsGroup: 65534
  seccompProfile:
    type: RuntimeDefault
securityContext:
  readOnlyRootFilesystem: true
  allowPrivilegeEscalation: false
  capabilities:
    drop: [ALL]

# These go into the pod as they are.
env: []
envFrom: []
volumes: []
volumeMounts: []
podAnnotations: {}
podLabels: {}
nodeSelector: {}
tolerations: []
affinity: {}
priorityClassName: ""
# If empty, the pods prefer different nodes.
topologySpreadConstraints: []
