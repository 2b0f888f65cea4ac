{{/* What every pod has, to meet the restricted level. (list ROOT PLACEMENT) */}}
{{- define "kiln.pod" -}}
{{- $place := last . -}}
automountServiceAccountToken: false
# A Service named kiln would otherwise add KILN_* variables.
enableServiceLinks: false
imagePullSecrets: {{ toJson (first .).Values.images.pullSecrets }}
nodeSelector: {{ toJson $place.nodeSelector }}
tolerations: {{ toJson $place.tolerations }}
securityContext:
  runAsNonRoot: true
  runAsUser: 10001
  runAsGroup: 10001
  seccompProfile:
    {{- with $place.seccompProfile }}
    type: Localhost
    localhostProfile: {{ quote . }}
    {{- else }}
    type: RuntimeDefault
    {{- end }}
{{- end }}

{{- define "kiln.container" -}}
imagePullPolicy: {{ .Values.images.pullPolicy }}
terminationMessagePolicy: FallbackToLogsOnError
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: { drop: [ALL] }
{{- end }}

{{/* Helm reads every number as a float, which prints as 1e+06 and is exact only so far. (list KEY VALUE) */}}
{{- define "kiln.word" -}}
{{- $value := last . }}
{{- if not (kindIs "float64" $value) }}{{ $value }}
{{- else if and (eq $value (floor $value)) (lt $value 9e15) (gt $value -9e15) }}{{ int64 $value }}
{{- else }}{{ fail (printf "the setting %s is read as the number %v, which may have lost digits; put it in quotes" (first .) $value) }}
{{- end -}}
{{- end }}

{{/* These are text. Once YAML has read 12.0 as 12 or `no` as false, the text is gone. (list PLACE PAIRS) */}}
{{- define "kiln.pairs" -}}
{{- $place := first . }}{{ $pairs := list }}
{{- range $key, $value := last . }}
{{- if not (kindIs "string" $value) }}
{{- fail (printf "%s.%s is read as %v, which may not be what was written; put it in quotes, or use --set-string" $place $key $value) }}
{{- end }}
{{- $pairs = append $pairs (printf "%s=%s" $key $value) }}
{{- end }}
{{- join "," $pairs -}}
{{- end }}

{{/* Variables for the settings that are not empty, and then the chart's own `env`. (list ROOT SETTINGS) */}}
{{- define "kiln.settings" -}}
{{- range $key, $value := last . }}
{{- with include "kiln.word" (list $key $value) }}
- { name: KILN_{{ upper $key }}, value: {{ quote . }} }
{{- end }}
{{- end }}
{{- range (first .).Values.env }}
- {{ toJson . }}
{{- end }}
{{- end }}

{{/* (list VARIABLE SECRET KEY) */}}
{{- define "kiln.secret" -}}
{ name: {{ first . }}, valueFrom: { secretKeyRef: { name: {{ index . 1 | quote }}, key: {{ last . }} } } }
{{- end }}

{{/* A worker's pod, or with DECLARE the same one that only declares its pool. (list ROOT NAME POOL DECLARE) */}}
{{- define "kiln.workerPod" -}}
{{- $root := index . 0 }}{{ $name := index . 1 }}{{ $pool := index . 2 }}{{ $declare := index . 3 }}
{{- $values := $root.Values }}
{{- $datasets := dict }}
{{- range $dataset, $_ := $pool.datasets }}{{ $_ = set $datasets $dataset (print "/datasets/" $dataset) }}{{ end }}
{{- $settings := dict "server" (include "kiln.url" $root) "pool" $name "queues" (join "," $pool.queues)
  "labels" (include "kiln.pairs" (list (printf "pools.%s.labels" $name) $pool.labels))
  "tools" (include "kiln.pairs" (list (printf "pools.%s.tools" $name) $pool.tools))
  "datasets" (include "kiln.pairs" (list "datasets" $datasets)) "work_dir" "/var/lib/kiln/work" "work_size" $pool.workSize "log_format" "json"
  "grace" (printf "%ds" (int $pool.graceSeconds)) "health_listen" "0.0.0.0:7421" "health_public" true }}
{{- if $values.tls.existingSecret }}{{ $_ := set $settings "ca_cert" "/etc/kiln/tls/ca.crt" }}
{{- else }}{{ $_ := set $settings "allow_plaintext" true }}{{ end }}
{{- if and $values.networkPolicy.enabled (not $values.networkPolicy.workerEgress) }}{{ $_ := set $settings "no_presign" true }}{{ end -}}
{{ include "kiln.pod" (list $root $pool) }}
{{- if $declare }}
restartPolicy: OnFailure
{{- else }}
# The drain, and time to hand back what is left.
terminationGracePeriodSeconds: {{ add $pool.graceSeconds 10 }}
{{- end }}
containers:
  - name: worker
    image: {{ $pool.image | default (include "kiln.image" (list $root "worker")) | quote }}
    args: [worker{{ if $declare }}, --declare-pool{{ end }}]
    {{- include "kiln.container" $root | nindent 4 }}
    resources: {{ toJson $pool.resources }}
    env:
      - {{ include "kiln.secret" (list "KILN_TOKEN" $values.tokens.existingSecret "worker") }}
      {{- include "kiln.settings" (list $root (mergeOverwrite $settings $pool.settings)) | indent 6 }}
    {{- if not $declare }}
    ports: [{ name: health, containerPort: 7421 }]
    readinessProbe: { httpGet: { path: /readyz, port: health }, periodSeconds: 5, timeoutSeconds: 5 }
    livenessProbe: { httpGet: { path: /healthz, port: health }, periodSeconds: 10, timeoutSeconds: 10, failureThreshold: 6 }
    {{- end }}
    volumeMounts:
      - { name: work, mountPath: /var/lib/kiln }
      {{- if $values.tls.existingSecret }}
      - { name: tls, mountPath: /etc/kiln/tls, readOnly: true }
      {{- end }}
      {{- range $dataset, $path := $datasets }}
      - { name: dataset-{{ $dataset }}, mountPath: {{ $path }}, readOnly: true }
      {{- end }}
volumes:
  - { name: work, emptyDir: { sizeLimit: {{ quote $pool.workSize }} } }
  {{- with $values.tls.existingSecret }}
  # The authority alone, and not the coordinators' key.
  - { name: tls, secret: { secretName: {{ quote . }}, items: [{ key: ca.crt, path: ca.crt }] } }
  {{- end }}
  {{- range $dataset, $source := $pool.datasets }}
  - {{ toJson (merge (dict "name" (print "dataset-" $dataset)) $source) }}
  {{- end }}
{{- end }}
