{{/* Short enough for a Service's name with the longest suffix. */}}
{{- define "troupe.name" -}}
{{- contains "troupe" .Release.Name | ternary .Release.Name (print .Release.Name "-troupe") | trunc 55 | trimSuffix "-" }}
{{- end }}

{{/* These two take (list $ COMPONENT). */}}
{{- define "troupe.selector" -}}
app.kubernetes.io/name: troupe
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{- define "troupe.labels" -}}
{{ include "troupe.selector" . }}
app.kubernetes.io/managed-by: {{ (first .).Release.Service }}
helm.sh/chart: troupe-{{ (first .).Chart.Version }}
{{- end }}

{{/* What all pods share. With the next, it meets the Pod Security Standard "restricted". */}}
{{- define "troupe.pod" -}}
enableServiceLinks: false
securityContext:
  runAsNonRoot: true
  runAsUser: 10001
  runAsGroup: 10001
  fsGroup: 10001
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: {type: RuntimeDefault}
{{- with .Values.imagePullSecrets }}
imagePullSecrets: {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}

{{- define "troupe.confinement" -}}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end }}

{{/* A list's items as strings. toJson keeps a large number from becoming 1e+06. */}}
{{- define "troupe.arguments" -}}
{{- range . }}
- {{ kindIs "string" . | ternary . (toJson .) | quote }}
{{- end }}
{{- end }}

{{/* The last seconds are for the flush of the KV tiers. */}}
{{- define "troupe.graceSeconds" -}}
{{ add .Values.shutdown.delaySeconds .Values.shutdown.timeoutSeconds 15 }}
{{- end }}

{{- define "troupe.storeSecret" -}}
{{ .Values.kvStore.secret | default (print (include "troupe.name" .) "-valkey") | quote }}
{{- end }}

{{- define "troupe.valkeyPassword" -}}
- name: VALKEY_PASSWORD
  valueFrom:
    secretKeyRef: {name: {{ include "troupe.storeSecret" . }}, key: password}
{{- end }}
