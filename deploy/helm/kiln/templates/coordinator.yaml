{{- $own := .Values.coordinator }}
{{- $store := .Values.store }}
{{- $tls := .Values.tls.existingSecret }}
{{- if not (or $tls .Values.tls.allowPlaintext) }}
{{- fail "tokens would cross the network unencrypted; set tls.existingSecret, or tls.allowPlaintext" }}
{{- end }}
{{- $settings := dict "listen" "0.0.0.0:7420" "store" $store.url "s3_endpoint" $store.endpoint "s3_region" $store.region
  "log_format" "json" "shutdown_delay" (printf "%ds" (int $own.shutdownDelaySeconds)) }}
{{- $settings = merge $settings (ternary (dict "allow_plaintext" true) (dict "tls_cert" "/etc/kiln/tls/tls.crt" "tls_key" "/etc/kiln/tls/tls.key") (not $tls)) }}
{{- if not $store.existingSecret }}{{ $_ := set $settings "s3_instance_credentials" true }}{{ end }}
{{- $scheme := include "kiln.scheme" . | upper }}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "kiln.metadata" (list . "coordinator" "") | nindent 2 }}
  annotations: {{ toJson .Values.serviceAccount.annotations }}
---
apiVersion: v1
kind: Service
metadata: {{- include "kiln.metadata" (list . "coordinator" "") | nindent 2 }}
spec:
  selector: {{- include "kiln.selector" (list . "coordinator") | nindent 4 }}
  ports:
    - { name: api, port: 7420, targetPort: api, appProtocol: {{ if $tls }}https{{ else }}kubernetes.io/h2c{{ end }} }
---
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "kiln.metadata" (list . "coordinator" "-coordinator") | nindent 2 }}
spec:
  replicas: {{ int64 $own.replicas }}
  strategy: { rollingUpdate: { maxUnavailable: 0, maxSurge: 1 } }
  selector:
    matchLabels: {{- include "kiln.selector" (list . "coordinator") | nindent 6 }}
  template:
    metadata:
      labels: {{- include "kiln.selector" (list . "coordinator") | nindent 8 }}
    spec:
      {{- include "kiln.pod" (list . $own) | nindent 6 }}
      serviceAccountName: {{ include "kiln.name" . }}
      # The delay, and time for open calls to end.
      terminationGracePeriodSeconds: {{ add $own.shutdownDelaySeconds 10 }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "kiln.selector" (list . "coordinator") | nindent 14 }}
      containers:
        - name: coordinator
          image: {{ include "kiln.image" (list . "coordinator") | quote }}
          args: [server]
          {{- include "kiln.container" . | nindent 10 }}
          resources: {{ toJson $own.resources }}
          env:
            - {{ include "kiln.secret" (list "KILN_DATABASE_URL" .Values.database.existingSecret "url") }}
            {{- with $store.existingSecret }}
            - {{ include "kiln.secret" (list "KILN_S3_ACCESS_KEY" . "access-key") }}
            - {{ include "kiln.secret" (list "KILN_S3_SECRET_KEY" . "secret-key") }}
            {{- end }}
            {{- with $own.oidcSecret }}
            - {{ include "kiln.secret" (list "KILN_OIDC_CLIENT_SECRET" . "client-secret") }}
            {{- end }}
            {{- include "kiln.settings" (list . (mergeOverwrite $settings $own.settings)) | indent 12 }}
          ports: [{ name: api, containerPort: 7420 }]
          startupProbe: { httpGet: { path: /healthz, port: api, scheme: {{ $scheme }} }, periodSeconds: 2, failureThreshold: 60 }
          readinessProbe: { httpGet: { path: /readyz, port: api, scheme: {{ $scheme }} }, periodSeconds: 2, timeoutSeconds: 2 }
          livenessProbe: { httpGet: { path: /healthz, port: api, scheme: {{ $scheme }} }, timeoutSeconds: 5, failureThreshold: 6 }
          volumeMounts: {{ toJson (concat $own.volumeMounts (ternary list (list (dict "name" "tls" "mountPath" "/etc/kiln/tls" "readOnly" true)) (not $tls))) }}
      volumes: {{ toJson (concat $own.volumes (ternary list (list (dict "name" "tls" "secret" (dict "secretName" $tls))) (not $tls))) }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{- include "kiln.metadata" (list . "coordinator" "-coordinator") | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "kiln.selector" (list . "coordinator") | nindent 6 }}
