# docs/kubernetes.md has examples. values.schema.json refuses keys that are not listed here.

image:
  # Required. Build deploy/container/Dockerfile and push it to a registry of your own.
  repository: ""
  # The chart's appVersion if empty. Quote one like "1.10", which YAML would read as 1.1.
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# The exporter's configuration. A mapping is added to the default, files/config.yml. A mapping
# that has `logs`, or text (--set-file config=FILE), replaces the default.
#
# A kmsg source, a probe or the responder makes the container privileged, since Kubernetes has no
# other way to let it open a host's device. The pod shares the host's process ids, to name the pods
# on each device, unless `jobs.enabled` is false.
config:

# A privileged sidecar that finds each port's switch port and cable. See docs/cables.md.
survey:
  enabled: false
  intervalSeconds: 600
  # For RoCE: ask the lldpd that runs on the host. This mounts the host's /run in the sidecar.
  lldp: false
  # The text of a node name map (--set-file survey.nodeNameMap=FILE).
  nodeNameMap: ""
  # On the host, so that a new pod still knows the neighbour of a link that is down.
  directory: /var/lib/mlx-exporter-survey
  resources:
    requests: {cpu: 20m, memory: 16Mi}

# The contents of --web.config.file, for TLS and passwords.
webConfig: {}
# Secrets to mount, each at /etc/mlx-exporter-secrets/NAME/: certificates, or the peers' secret.
secrets: []

# Opened on every node, since the pods use the host's network.
port: 19683
extraArgs: []

# Host folders to mount read-only at the same path. Add the targets of any links in them, such
# as /var/lib/docker/containers.
logDirectories: [/var/log/pods]
# On the host, so that a new pod resumes where the last one stopped.
stateDirectory: /var/lib/mlx-exporter

resources:
  requests: {cpu: 10m, memory: 64Mi}
nodeSelector:
  kubernetes.io/os: linux
affinity: {}
# GPU nodes are usually tainted.
tolerations:
  - operator: Exists
priorityClassName: ""
podAnnotations: {}
maxUnavailable: 10%

# These two need the Prometheus Operator, and are left out with a warning on a cluster without it.
# Give them the labels that your Prometheus selects.
podMonitor:
  enabled: false
  labels: {}
  interval: 15s
  # The operator's tlsConfig and basicAuth, for use with webConfig.
  tlsConfig: {}
  basicAuth: {}
prometheusRule:
  enabled: false
  labels: {}
  # Where alerts link to: the page on which you publish alerts/runbooks.md, and your Grafana.
  runbooks: ""
  grafana: ""

# A ConfigMap for each dashboard, labelled for Grafana's sidecar.
dashboards:
  enabled: false
  labels:
    grafana_dashboard: "1"
  annotations: {}
