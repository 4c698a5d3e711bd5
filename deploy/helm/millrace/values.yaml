# docs/kubernetes.md explains these. values.schema.json refuses a key that is not listed here.

# single: one node. pair: two that repair each other. thanos: three that do, behind Thanos.
topology: single

image:
  # Required. Build the Dockerfile, and push the image to where your cluster can pull it.
  repository: ""
  # By default the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  # The names of Secrets.
  pullSecrets: []

auth:
  # With false, whoever reaches a node can read and write all data.
  enabled: true
  # Required. A Secret with a token under each of the keys read, write and admin.
  secretName: ""
  # Added to the web config. The Secret's other keys are the files /etc/millrace/tokens/KEY.
  webConfig: {}

tls:
  # A Secret with tls.crt, tls.key and ca.crt. It turns the nodes' HTTP port to HTTPS.
  secretName: ""

# Kubernetes does not let size and className change after the install.
storage:
  size: 100Gi
  # By default the cluster's.
  className: ""
  # The data directory within the volume.
  directory: data

# Empty keeps everything.
retention:
  # As in 90d or 2y.
  time: ""
  # As in 80GB.
  size: ""

# The config file: retention by selector, limits, global, alerting.
config: {}

# Rule files by name, each as its YAML or as a text.
rules: {}

bucket:
  # Setting it turns the bucket on. The bucket must exist.
  name: ""
  # A host, as in s3.eu-west-1.amazonaws.com.
  endpoint: ""
  region: ""
  # Each node writes under PREFIX/POD. By default it is the namespace.
  prefix: ""
  # A Secret with AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY. Not needed with a role.
  secretName: ""
  # As in 50GB. Keep it well below storage.size.
  cacheSize: ""
  # More keys for `config` in the bucket's file, such as insecure or sse_config.
  config: {}

# The server's memory budget follows the limit, and so does the request unless you set one.
resources:
  requests: {cpu: "1"}
  limits: {memory: 4Gi}

# For the Prometheus Operator.
serviceMonitor:
  enabled: false
  # Those that your Prometheus selects its ServiceMonitors by.
  labels: {}
  # By default that Prometheus's.
  interval: ""

# Only for the topology thanos.
thanos:
  image: quay.io/thanos/thanos:v0.41.0
  # Required. Who may read and write all data through the router and Query, which ask for no token:
  # the `from` of a NetworkPolicy.
  clients: []
  router:
    replicas: 2
    resources:
      requests: {cpu: 500m, memory: 1Gi}
    extraArgs: []
    nodeSelector: {}
    tolerations: []
  query:
    replicas: 2
    resources:
      requests: {cpu: 500m, memory: 1Gi}
    extraArgs: []
    nodeSelector: {}
    tolerations: []

# The rest applies to the nodes. A flag is one item, as in --query.timeout=5m.
extraArgs: []
extraEnv: []
extraVolumes: []
extraVolumeMounts: []
serviceAccountAnnotations: {}
podAnnotations: {}
nodeSelector: {}
tolerations: []
# No two nodes share a machine, unless this has a podAntiAffinity, which may be {}.
affinity: {}
priorityClassName: ""
