{{- with .Values.networkPolicy }}
{{- if .enabled }}
{{- $workers := dict "matchLabels" (omit (include "kiln.selector" (list $ "worker") | fromYaml) "app.kubernetes.io/component")
  "matchExpressions" (list (dict "key" "app.kubernetes.io/component" "operator" "In" "values" (list "worker" "declaration"))) }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "kiln.metadata" (list $ "coordinator" "-coordinator") | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{- include "kiln.selector" (list $ "coordinator") | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports: [{ port: 7420 }]
      from: {{ toJson (append (.clients | default (list (dict "namespaceSelector" dict))) (dict "podSelector" $workers)) }}
---
# Workers run users' input. Nothing reaches them, and they reach only what they need.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "kiln.metadata" (list $ "worker" "-workers") | nindent 2 }}
spec:
  podSelector: {{ toJson $workers }}
  policyTypes: [Ingress, Egress]
  egress:
    - ports: [{ port: 53, protocol: UDP }, { port: 53, protocol: TCP }]
    - ports: [{ port: 7420 }]
      to:
        - podSelector:
            matchLabels: {{- include "kiln.selector" (list $ "coordinator") | nindent 14 }}
    {{- range .workerEgress }}
    - {{ toJson . }}
    {{- end }}
{{- end }}
{{- end }}
