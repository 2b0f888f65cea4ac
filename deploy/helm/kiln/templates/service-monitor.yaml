{{- if .Values.serviceMonitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- include "kiln.metadata" (list . "coordinator" "") | nindent 2 }}
    {{- with .Values.serviceMonitor.labels }}{{ toYaml . | nindent 4 }}{{ end }}
spec:
  selector:
    matchLabels: {{- include "kiln.selector" (list . "coordinator") | nindent 6 }}
  endpoints:
    - port: api
      scheme: {{ include "kiln.scheme" . }}
      authorization:
        credentials: { name: {{ quote .Values.tokens.existingSecret }}, key: viewer }
      {{- with .Values.tls.existingSecret }}
      tlsConfig:
        serverName: {{ include "kiln.host" $ }}
        ca: { secret: { name: {{ quote . }}, key: ca.crt } }
      {{- end }}
{{- end }}
