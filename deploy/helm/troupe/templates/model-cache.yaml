{{- if and .Values.modelCache.create (not .Values.modelCache.existingClaim) }}
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: {{ include "troupe.name" . }}-models
  labels: {{- include "troupe.labels" (list . "server") | nindent 4 }}
spec:
  accessModes: [{{ .Values.modelCache.accessMode }}]
  {{- with .Values.modelCache.storageClass }}
  storageClassName: {{ quote . }}
  {{- end }}
  resources:
    requests: {storage: {{ quote .Values.modelCache.size }}}
{{- end }}
