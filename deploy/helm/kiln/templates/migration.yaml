# It ends before any new coordinator starts. The old ones serve on under the new schema.
apiVersion: batch/v1
kind: Job
metadata:
  {{- include "kiln.metadata" (list . "migration" "-migration") | nindent 2 }}
  annotations:
    helm.sh/hook: pre-install,pre-upgrade
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  backoffLimit: 4
  template:
    metadata:
      labels: {{- include "kiln.selector" (list . "migration") | nindent 8 }}
    spec:
      {{- include "kiln.pod" (list . .Values.coordinator) | nindent 6 }}
      restartPolicy: Never
      containers:
        - name: migration
          image: {{ include "kiln.image" (list . "coordinator") | quote }}
          args: [migrate]
          {{- include "kiln.container" . | nindent 10 }}
          resources: {{ toJson .Values.coordinator.resources }}
          env:
            - {{ include "kiln.secret" (list "KILN_DATABASE_URL" .Values.database.existingSecret "url") }}
            {{- range list "admin" "worker" "viewer" }}
            - {{ include "kiln.secret" (list (printf "KILN_%s_TOKEN" (upper .)) $.Values.tokens.existingSecret .) }}
            {{- end }}
            {{- include "kiln.settings" (list . dict) | indent 12 }}
          volumeMounts: {{ toJson .Values.coordinator.volumeMounts }}
      volumes: {{ toJson .Values.coordinator.volumes }}
