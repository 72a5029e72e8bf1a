image:
  # Required: where you pushed the image that the Dockerfile builds.
  repository: ""
  # The chart's appVersion when empty.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# One Deployment each. An entry has a `name`, and any key of `defaults`. Its maps are merged with those of `defaults`
# one level deep, where null removes a key; its other values replace theirs.
relays: []

defaults:
  # A leader and a standby. More do not add throughput.
  replicas: 2
  # The flags of `walrelay run`, without their dashes. A list repeats the flag, and a map gives it KEY=VALUE pairs.
  options:
    http: 0.0.0.0:9464
    log-format: json
  # VARIABLE: value
  env: {}
  # VARIABLE: {name: SECRET, key: KEY}. Read once, when the pod starts.
  secretEnv: {}
  # Existing Secrets, mounted at /secrets/SECRET/KEY. A running pod sees their changes.
  secrets: []
  # FILE: text, mounted at /etc/walrelay/FILE. For a Debezium connector or a CA certificate.
  files: {}
  resources:
    requests: {cpu: 50m, memory: 64Mi}
    # Allow for a few copies of your largest row.
    limits: {memory: 512Mi}
  # An existing account, such as one that is bound to an AWS role.
  serviceAccountName: ""
  podAnnotations: {}
  podLabels: {}
  # Set it to null where the cluster assigns these, as OpenShift does.
  podSecurityContext: {runAsUser: 65532, runAsGroup: 65532, fsGroup: 65532}
  nodeSelector: {}
  tolerations: []
  # Replaces the preference for running a relay's pods on different nodes.
  affinity: {}

# Needs the Prometheus Operator.
podMonitor:
  enabled: false
  labels: {}
