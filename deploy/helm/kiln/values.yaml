# docs/deploy.md explains these. The chart makes no secret: each `existingSecret` names one of yours.

# A tag that is empty is the chart's appVersion.
images:
  coordinator: { repository: kiln-coordinator, tag: "" }
  worker: { repository: kiln-worker, tag: "" }
  pullPolicy: IfNotPresent
  pullSecrets: []

database:
  # Key `url`: postgres://USER:PASSWORD@HOST/NAME, direct or through PgBouncer. Its certificate
  # is verified. For a private authority, mount it with coordinator.volumes and add ?sslrootcert=FILE.
  existingSecret: kiln-database

tokens:
  # Keys `admin`, `worker` and `viewer`, each of 32 or more random characters. KEDA and Prometheus
  # get the viewer's.
  existingSecret: kiln-tokens

store:
  url: s3://kiln/farm
  # Empty for AWS.
  endpoint: ""
  region: ""
  # Keys `access-key` and `secret-key`. Empty uses the credentials of the service account.
  existingSecret: kiln-s3

tls:
  # Keys `tls.crt`, `tls.key` and `ca.crt`, for the name RELEASE-kiln.NAMESPACE.svc.
  existingSecret: kiln-tls
  # Set this, and empty existingSecret, where a mesh or the network protects the tokens.
  allowPlaintext: false

# The coordinators' account.
serviceAccount:
  annotations: {}

# For every Kiln container, such as OTEL_EXPORTER_OTLP_ENDPOINT.
env: []

coordinator:
  replicas: 2
  # How long a coordinator serves on after SIGTERM, while the Service turns away from it.
  shutdownDelaySeconds: 5
  # Any of Kiln's settings, such as `keep_jobs: 90days`.
  settings: {}
  # For single sign-on: a secret with the key `client-secret`. The rest goes into `settings`.
  oidcSecret: ""
  resources:
    requests: { cpu: 500m, memory: 256Mi }
    limits: { memory: 2Gi }
  nodeSelector: {}
  tolerations: []
  # For certificates that settings or the database's URL name. The migration has them too.
  volumes: []
  volumeMounts: []

# What a pool has unless it says otherwise.
poolDefaults:
  # Without autoscaling.
  replicas: 1
  # A whole image name, for a pool with tools of its own.
  image: ""
  # A worker takes its slots and memory from these limits.
  resources:
    limits: { cpu: 4, memory: 8Gi }
  queues: [default]
  # Each value is text, so a number needs quotes: {cuda: "12.4"}
  labels: {}
  # NAME: PATH
  tools: {}
  # NAME: a volume's source, such as {persistentVolumeClaim: {claimName: features}}
  datasets: {}
  settings: {}
  # How long jobs get to finish when a pod is removed. The rest are handed back.
  graceSeconds: 120
  # Scratch folders and cached inputs. A worker stops its largest job before they pass this.
  workSize: 50Gi
  # A path under the kubelet's seccomp folder, such as that of deploy/seccomp/io-uring.json.
  seccompProfile: ""
  nodeSelector: {}
  tolerations: []
  maxUnavailable: 25%
  # Needs KEDA.
  autoscaling: { enabled: false, minReplicas: 0, maxReplicas: 20, cooldownSeconds: 300 }

# `default: null` removes this one.
pools:
  default: {}

networkPolicy:
  enabled: true
  # Who may reach the coordinators besides workers. Empty admits the whole cluster; all need a token.
  clients: []
  # Where workers may go besides DNS and the coordinators: name the bucket and any collector here.
  # With no rule, their files pass through the coordinators.
  workerEgress: []

ingress:
  enabled: false
  className: ""
  host: ""
  tlsSecret: ""
  # For gRPC, the controller must be told to speak HTTP/2 to the coordinators.
  annotations: {}

# Needs the Prometheus operator.
serviceMonitor:
  enabled: false
  labels: {}
