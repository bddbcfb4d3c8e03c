{{- if .Values.serviceMonitor.enabled }}
# The main Service may lead to the router, and leaves out pods that are not ready.
apiVersion: v1
kind: Service
metadata:
  name: {{ include "troupe.name" . }}-metrics
  labels: {{- include "troupe.labels" (list . "metrics") | nindent 4 }}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {{- include "troupe.selector" (list . "server") | nindent 4 }}
  ports:
    - {name: http, port: 8000, targetPort: http}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ include "troupe.name" . }}
  labels:
    {{- include "troupe.labels" (list . "metrics") | nindent 4 }}
    {{- with .Values.serviceMonitor.labels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
spec:
  selector:
    matchLabels: {{- include "troupe.selector" (list . "metrics") | nindent 6 }}
  endpoints:
    - {port: http, path: /metrics, interval: {{ .Values.serviceMonitor.interval }}}
{{- end }}
