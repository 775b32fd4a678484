# Built from deploy/Dockerfile. It runs controllers, routers, agents and python pools.
image:
  repository: hotseat
  tag: ""            # default: the chart's appVersion
  pullPolicy: IfNotPresent
  pullSecrets: []    # names of Secrets; a pool names its own in podTemplate

# Where "hotseat apply" puts code, and where stateful seats keep their snapshots.
registry:
  url: ""            # such as https://registry.example.com/hotseat; http:// means plain HTTP
  secret: ""         # a Secret of the type kubernetes.io/dockerconfigjson
  caConfigMap: ""    # a ConfigMap with ca.crt, if a private authority signed its certificate
  adoptStore: ""     # to change registries: the marker of the old one, which the error names

# Give one of these two, or neither to serve every namespace.
namespaces: []
namespaceSelector: ""   # such as hotseat=on

# CPU and memory, for scale.targetCpu and targetMemory, come from metrics.k8s.io.
metrics:
  # Where that fails, read the kubelets, which takes a ClusterRole to get nodes/metrics.
  kubelets: auto     # true, false, or auto: true unless `namespaces` is set
  kubeletPort: 10250

# Of controllers, routers and agents.
logs:
  format: json       # or text
  level: info        # debug, info, warning or error
  access: false      # a line for each request, from the routers

traces:
  endpoint: ""       # an OTLP collector over HTTP, such as http://collector.monitoring:4318
  env: {}            # further OTEL_* variables, such as OTEL_TRACES_SAMPLER
  secret: ""         # a Secret of such variables, for OTEL_EXPORTER_OTLP_HEADERS

# See docs/monitoring.md. podMonitor and rules need the Prometheus Operator's CRDs.
monitoring:
  annotations: true  # prometheus.io/scrape, port and scheme on the controllers' pods
  podMonitor: false
  tlsConfig: {}      # the PodMonitor's, with controller.tlsSecret
  rules: false       # a PrometheusRule with the alerts
  dashboard: false   # a ConfigMap for Grafana's sidecar
  labels: {}         # for those three, such as the one that your Prometheus selects by

keys:
  # A Secret with admin-token, link-key, signing-key and, if wanted, read-only-token.
  # Default: generated once, and kept.
  existingSecret: ""

# Takes over the Deployments labelled skipper/deployment, and the pods that Skipper has assigned.
skipper:
  enabled: false
  # Skipper's PASETO private key, in a Secret of this namespace. Default: derived from signing-key.
  keySecret: {name: "", key: paseto-private-key}

controller:
  replicas: 3
  tlsSecret: ""      # a Secret of the type kubernetes.io/tls; the admin API then speaks only TLS
  hibernationConcurrency: 4
  groupConcurrency: 4
  apiQps: 200        # of each controller, towards the API server
  apiBurst: 400
  resources:
    requests: {cpu: 100m, memory: 128Mi}
    limits: {memory: 1Gi}
  podAnnotations: {}
  nodeSelector: {}
  tolerations: []
  affinity: {}
  priorityClassName: ""

router:
  replicas: 2
  tlsSecret: ""      # the same, for callers
  url: ""            # what "hotseat invoke" calls; default: the Service's cluster address
  service:
    type: ClusterIP
    port: 80
    annotations: {}
  trustedProxies: []
  lingerSeconds: 5             # goes on accepting after SIGTERM, while Services forget it
  shutdownTimeoutSeconds: 60   # then open requests get this long
  resources:
    requests: {cpu: 100m, memory: 64Mi}
    limits: {memory: 512Mi}
  podAnnotations: {}
  nodeSelector: {}
  tolerations: []
  affinity: {}
  priorityClassName: ""

# Lets only routers and controllers reach tenants' pods.
networkPolicy:
  enabled: true
  namespaces: []     # that get the policy, besides those in `namespaces`
  # Egress rules for pools with `network: none`, whose agents must still reach the code's registry.
  codeEgress: []
