{{- if .Values.kvStore.valkey.enabled }}
{{- $name := print (include "troupe.name" .) "-valkey" }}
{{- $valkey := list . "valkey" }}
{{- $mebibytes := mul .Values.kvStore.sizeGiB 1024 }}
{{- if not .Values.kvStore.secret }}
apiVersion: v1
kind: Secret
metadata:
  name: {{ $name }}
  labels: {{- include "troupe.labels" $valkey | nindent 4 }}
data:
  # An upgrade keeps those that the running pods know.
  {{- $known := lookup "v1" "Secret" .Release.Namespace $name }}
  {{- range list "password" "kv-secret" }}
  {{ . }}: {{ dig "data" . (randAlphaNum 40 | b64enc) $known }}
  {{- end }}
---
{{- end }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
  labels: {{- include "troupe.labels" $valkey | nindent 4 }}
spec:
  replicas: 1
  # Two at once would each get a part of the blocks.
  strategy: {type: Recreate}
  selector:
    matchLabels: {{- include "troupe.selector" $valkey | nindent 6 }}
  template:
    metadata:
      labels: {{- include "troupe.selector" $valkey | nindent 8 }}
    spec:
      {{- include "troupe.pod" . | nindent 6 }}
      automountServiceAccountToken: false
      containers:
        - name: valkey
          image: {{ quote .Values.kvStore.valkey.image }}
          {{- include "troupe.confinement" . | nindent 10 }}
          command: [valkey-server]
          # The servers evict by kvStore.sizeGiB. The rest of the memory is for the allocator's waste.
          args: [
            --bind, 0.0.0.0, --port, "6379", --requirepass, $(VALKEY_PASSWORD), --save, "",
            --maxmemory, {{ div (mul $mebibytes 5) 4 }}mb]
          env: {{- include "troupe.valkeyPassword" . | nindent 12 }}
          ports:
            - {name: valkey, containerPort: 6379}
          readinessProbe:
            tcpSocket: {port: valkey}
          resources:
            requests: {cpu: 250m, memory: {{ div (mul $mebibytes 3) 2 }}Mi}
            limits: {memory: {{ div (mul $mebibytes 3) 2 }}Mi}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  labels: {{- include "troupe.labels" $valkey | nindent 4 }}
spec:
  selector: {{- include "troupe.selector" $valkey | nindent 4 }}
  ports:
    - {name: valkey, port: 6379, targetPort: valkey}
---
# Whoever reads the store can recover prompts.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ $name }}
  labels: {{- include "troupe.labels" $valkey | nindent 4 }}
spec:
  podSelector:
    matchLabels: {{- include "troupe.selector" $valkey | nindent 6 }}
  ingress:
    - from:
        - podSelector:
            matchLabels: {{- include "troupe.selector" (list . "server") | nindent 14 }}
      ports:
        - port: valkey
{{- end }}
