{{/* Short enough for a pool's name and a suffix to follow. */}}
{{- define "kiln.name" -}}
{{- if contains "kiln" .Release.Name }}{{ .Release.Name | trunc 30 | trimSuffix "-" }}
{{- else }}{{ .Release.Name | trunc 25 | trimSuffix "-" }}-kiln{{ end -}}
{{- end }}

{{/* (list ROOT COMPONENT) */}}
{{- define "kiln.selector" -}}
app.kubernetes.io/name: kiln
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{/* (list ROOT COMPONENT NAME_SUFFIX) */}}
{{- define "kiln.metadata" -}}
{{- $root := first . -}}
name: {{ include "kiln.name" $root }}{{ last . }}
namespace: {{ quote $root.Release.Namespace }}
labels:
  {{- include "kiln.selector" (initial .) | nindent 2 }}
  app.kubernetes.io/version: {{ $root.Chart.AppVersion | quote }}
  app.kubernetes.io/managed-by: {{ $root.Release.Service }}
{{- end }}

{{- define "kiln.scheme" -}}
{{- if .Values.tls.existingSecret }}https{{ else }}http{{ end -}}
{{- end }}

{{- define "kiln.host" -}}
{{ include "kiln.name" . }}.{{ .Release.Namespace }}.svc
{{- end }}

{{- define "kiln.url" -}}
{{ include "kiln.scheme" . }}://{{ include "kiln.host" . }}:7420
{{- end }}

{{/* (list ROOT COMPONENT) */}}
{{- define "kiln.image" -}}
{{- $image := get (first .).Values.images (last .) -}}
{{ $image.repository }}:{{ $image.tag | default (first .).Chart.AppVersion }}
{{- end }}
