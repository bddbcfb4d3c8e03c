{{- if .Values.router.enabled }}
{{- $name := print (include "troupe.name" .) "-router" }}
{{- $router := list . "router" }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
  labels: {{- include "troupe.labels" $router | nindent 4 }}
spec:
  replicas: {{ .Values.router.replicas }}
  selector:
    matchLabels: {{- include "troupe.selector" $router | nindent 6 }}
  template:
    metadata:
      labels: {{- include "troupe.selector" $router | nindent 8 }}
    spec:
      {{- include "troupe.pod" . | nindent 6 }}
      serviceAccountName: {{ $name }}
      terminationGracePeriodSeconds: {{ include "troupe.graceSeconds" . }}
      containers:
        - name: router
          image: {{ quote .Values.router.image }}
          {{- include "troupe.confinement" . | nindent 10 }}
          command: [vllm-router]
          args:
            - --host=0.0.0.0
            - --port=8000
            - --policy={{ .Values.router.policy }}
            - --health-check-interval-secs=2
            - --service-discovery
            - --service-discovery-namespace={{ .Release.Namespace }}
            - --service-discovery-port=8000
            - --selector
            {{- range $label, $value := include "troupe.selector" (list . "server") | fromYaml }}
            - {{ $label }}={{ $value }}
            {{- end }}
            {{- include "troupe.arguments" .Values.router.extraArgs | indent 12 }}
          ports:
            - {name: http, containerPort: 8000}
          readinessProbe:
            httpGet: {path: /readiness, port: http}
            periodSeconds: 2
          livenessProbe:
            httpGet: {path: /liveness, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          lifecycle:
            preStop:
              exec: {command: [sleep, {{ quote .Values.shutdown.delaySeconds }}]}
          resources: {{- toYaml .Values.router.resources | nindent 12 }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $name }}
  labels: {{- include "troupe.labels" $router | nindent 4 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $name }}
  labels: {{- include "troupe.labels" $router | nindent 4 }}
rules:
  - {apiGroups: [""], resources: [pods], verbs: [list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ $name }}
  labels: {{- include "troupe.labels" $router | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}, namespace: {{ quote .Release.Namespace }}}
{{- end }}
