{{- $front := list . (.Values.router.enabled | ternary "router" "server") }}
apiVersion: v1
kind: Service
metadata:
  name: {{ include "troupe.name" . }}
  labels: {{- include "troupe.labels" (list . "front") | nindent 4 }}
spec:
  type: {{ .Values.service.type }}
  selector: {{- include "troupe.selector" $front | nindent 4 }}
  ports:
    - {name: http, port: {{ .Values.service.port }}, targetPort: http}
