{{- $scaled := false }}
{{- range $name, $given := .Values.pools }}
{{- $pool := mergeOverwrite (deepCopy $.Values.poolDefaults) $given }}
{{- $suffix := print "-pool-" $name }}
{{- $labels := printf "%s\nkiln/pool: %q" (include "kiln.selector" (list $ "worker")) $name }}
{{- $declaring := include "kiln.workerPod" (list $ $name $pool true) }}
---
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "kiln.metadata" (list $ "worker" $suffix) | nindent 2 }}
spec:
  {{- if not $pool.autoscaling.enabled }}
  replicas: {{ int64 $pool.replicas }}
  {{- end }}
  selector:
    matchLabels: {{- $labels | nindent 6 }}
  template:
    metadata:
      labels: {{- $labels | nindent 8 }}
    spec: {{- include "kiln.workerPod" (list $ $name $pool false) | nindent 6 }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{- include "kiln.metadata" (list $ "worker" $suffix) | nindent 2 }}
spec:
  maxUnavailable: {{ toJson $pool.maxUnavailable }}
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- $labels | nindent 6 }}
---
# So that the pool has a backlog even if it starts with no workers. A Job cannot be changed, so its
# name follows its pod.
apiVersion: batch/v1
kind: Job
metadata: {{- include "kiln.metadata" (list $ "declaration" (printf "-%s-%s" $name (sha256sum $declaring | trunc 8))) | nindent 2 }}
spec:
  backoffLimit: 20
  template:
    metadata:
      labels: {{- include "kiln.selector" (list $ "declaration") | nindent 8 }}
    spec: {{- $declaring | nindent 6 }}
{{- if $pool.autoscaling.enabled }}
{{- $scaled = true }}
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata: {{- include "kiln.metadata" (list $ "worker" $suffix) | nindent 2 }}
spec:
  scaleTargetRef: { name: {{ include "kiln.name" $ }}{{ $suffix }} }
  minReplicaCount: {{ int64 $pool.autoscaling.minReplicas }}
  maxReplicaCount: {{ int64 $pool.autoscaling.maxReplicas }}
  pollingInterval: 10
  cooldownPeriod: {{ int64 $pool.autoscaling.cooldownSeconds }}
  triggers:
    - type: metrics-api
      authenticationRef: { name: {{ include "kiln.name" $ }} }
      metadata:
        url: {{ include "kiln.url" $ }}/api/v1/pools/{{ $name }}
        valueLocation: wanted_workers
        targetValue: "1"
        authMode: bearer
        {{- if $.Values.tls.existingSecret }}
        # KEDA 2.18 and later read this in its place, and trust `ca` only in the mode tls.
        authModes: bearer,tls
        {{- end }}
{{- end }}
{{- end }}
{{- if $scaled }}
---
apiVersion: keda.sh/v1alpha1
kind: TriggerAuthentication
metadata: {{- include "kiln.metadata" (list . "worker" "") | nindent 2 }}
spec:
  secretTargetRef:
    - { parameter: token, name: {{ quote .Values.tokens.existingSecret }}, key: viewer }
    {{- with .Values.tls.existingSecret }}
    - { parameter: ca, name: {{ quote . }}, key: ca.crt }
    # That mode needs a certificate of its own, although no coordinator asks for one.
    - { parameter: cert, name: {{ quote . }}, key: tls.crt }
    - { parameter: key, name: {{ quote . }}, key: tls.key }
    {{- end }}
{{- end }}
