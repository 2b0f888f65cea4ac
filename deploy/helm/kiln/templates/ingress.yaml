{{- with .Values.ingress }}
{{- if .enabled }}
{{- $host := required "an ingress needs ingress.host" .host }}
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  {{- include "kiln.metadata" (list $ "coordinator" "") | nindent 2 }}
  annotations: {{ toJson .annotations }}
spec:
  {{- with .className }}
  ingressClassName: {{ quote . }}
  {{- end }}
  tls:
    - { hosts: [{{ quote $host }}]{{ with .tlsSecret }}, secretName: {{ quote . }}{{ end }} }
  rules:
    - host: {{ quote $host }}
      http:
        paths:
          - path: /
            pathType: Prefix
            backend: { service: { name: {{ include "kiln.name" $ }}, port: { name: api } } }
{{- end }}
{{- end }}
