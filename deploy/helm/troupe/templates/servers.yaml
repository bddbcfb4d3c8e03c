{{- $name := include "troupe.name" . }}
{{- $store := .Values.kvStore }}
{{- $hasStore := or $store.secret $store.valkey.enabled }}
{{- $resources := deepCopy (.Values.resources | default dict) }}
{{- if .Values.gpus }}
{{- $resources = merge $resources (dict "limits" (dict "nvidia.com/gpu" .Values.gpus)) }}
{{- end }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
  labels: {{- include "troupe.labels" (list . "server") | nindent 4 }}
spec:
  replicas: {{ .Values.replicas }}
  progressDeadlineSeconds: {{ add .Values.probes.startupSeconds 600 }}
  strategy:
    rollingUpdate: {{- toYaml .Values.rollingUpdate | nindent 6 }}
  selector:
    matchLabels: {{- include "troupe.selector" (list . "server") | nindent 6 }}
  template:
    metadata:
      labels: {{- include "troupe.selector" (list . "server") | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations: {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      {{- include "troupe.pod" . | nindent 6 }}
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: {{ include "troupe.graceSeconds" . }}
      {{- range $field := list "runtimeClassName" "nodeSelector" "tolerations" "affinity" }}
      {{- with get $.Values $field }}
      {{ $field }}: {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- end }}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "troupe.selector" (list . "server") | nindent 14 }}
      containers:
        - name: troupe
          image: "{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}"
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          {{- include "troupe.confinement" . | nindent 10 }}
          command: [troupe, serve]
          args:
            - {{ .Values.model | quote }}
            {{- include "troupe.arguments" .Values.extraArgs | indent 12 }}
            - --host=0.0.0.0
            - --port=8000
            - --log-format=json
            - --shutdown-delay={{ .Values.shutdown.delaySeconds }}
            - --shutdown-timeout={{ .Values.shutdown.timeoutSeconds }}
            {{- if .Values.gpus }}
            # An image without the GPU module must not fall back to the CPU.
            - --device=cuda
            {{- end }}
            {{- if .Values.apiKey.secret }}
            - --api-key-file=/run/secrets/troupe/keys
            {{- end }}
            {{- if $hasStore }}
            - --kv-store-bytes={{ $store.sizeGiB }}G
            {{- end }}
          env:
            - {name: HF_HOME, value: /var/cache/troupe/huggingface}
            {{- with .Values.huggingFaceToken.secret }}
            - name: HF_TOKEN
              valueFrom:
                secretKeyRef: {name: {{ quote . }}, key: {{ quote $.Values.huggingFaceToken.key }}}
            {{- end }}
            {{- if $store.valkey.enabled }}
            {{- include "troupe.valkeyPassword" . | nindent 12 }}
            - name: TROUPE_KV_STORE
              value: redis://:$(VALKEY_PASSWORD)@{{ $name }}-valkey:6379
            {{- else if $store.secret }}
            - name: TROUPE_KV_STORE
              valueFrom:
                secretKeyRef: {name: {{ quote $store.secret }}, key: url}
            {{- end }}
            {{- if $hasStore }}
            - name: TROUPE_KV_SECRET
              valueFrom:
                secretKeyRef: {name: {{ include "troupe.storeSecret" . }}, key: kv-secret}
            {{- end }}
            {{- with .Values.extraEnv }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          ports:
            - {name: http, containerPort: 8000}
          # The port is open while the model loads, so only an answer tells that it has.
          startupProbe:
            httpGet: {path: /health, port: http}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: {{ div .Values.probes.startupSeconds 2 }}
          readinessProbe:
            httpGet: {path: /health, port: http}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 2
          livenessProbe:
            httpGet: {path: /health, port: http}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: {{ div .Values.probes.unhealthySeconds 10 }}
          resources: {{- toYaml $resources | nindent 12 }}
          volumeMounts:
            - {name: cache, mountPath: /var/cache/troupe}
            - {name: tmp, mountPath: /tmp}
            # NCCL needs more than a container's 64 MiB.
            - {name: shm, mountPath: /dev/shm}
            {{- if .Values.apiKey.secret }}
            - {name: api-keys, mountPath: /run/secrets/troupe, readOnly: true}
            {{- end }}
            {{- with .Values.extraVolumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
      volumes:
        - name: cache
          {{- if or .Values.modelCache.existingClaim .Values.modelCache.create }}
          persistentVolumeClaim:
            claimName: {{ .Values.modelCache.existingClaim | default (print $name "-models") | quote }}
          {{- else }}
          emptyDir: {}
          {{- end }}
        - {name: tmp, emptyDir: {}}
        - {name: shm, emptyDir: {medium: Memory}}
        {{- with .Values.apiKey.secret }}
        - name: api-keys
          secret:
            secretName: {{ quote . }}
            items: [{key: {{ quote $.Values.apiKey.key }}, path: keys}]
        {{- end }}
        {{- with .Values.extraVolumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
