{{- if .Values.disruptionBudget.enabled }}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ include "troupe.name" . }}
  labels: {{- include "troupe.labels" (list . "server") | nindent 4 }}
spec:
  maxUnavailable: {{ .Values.disruptionBudget.maxUnavailable }}
  selector:
    matchLabels: {{- include "troupe.selector" (list . "server") | nindent 6 }}
{{- end }}
