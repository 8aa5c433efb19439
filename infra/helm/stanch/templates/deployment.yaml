{{- $name := include "stanch.name" . }}
{{- $isEmbedded := eq .Values.mode "embedded" }}
{{- if and $isEmbedded .Values.aws.queueUrlPrefix }}
{{- fail "aws.queueUrlPrefix is set, but mode is embedded, which uses no queue: set mode to lambda" }}
{{- end }}
{{- if and (not $isEmbedded) .Values.webhook.enabled }}
{{- fail "with mode: lambda the webhook is a function: remove webhook.enabled, and set the stack's EnableWebhook" }}
{{- end }}
{{- $annotations := deepCopy .Values.serviceAccountAnnotations }}
{{- with .Values.aws.roleArn }}{{ $_ := set $annotations "eks.amazonaws.com/role-arn" . }}{{ end }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $name }}
  namespace: stanch-system
  labels: {{- include "stanch.labels" . | nindent 4 }}
  {{- with $annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
  namespace: stanch-system
  labels: {{- include "stanch.labels" . | nindent 4 }}
spec:
  replicas: 1
  {{- if $isEmbedded }}
  # Two forwarders may overlap, but two sets of queues could hand one object to two functions.
  strategy: { type: Recreate }
  {{- end }}
  selector:
    matchLabels: {{- include "stanch.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- merge (include "stanch.labels" . | fromYaml) .Values.podLabels | toYaml | nindent 8 }}
      annotations:
        # A pod gets its AWS role when it is created.
        stanch.dev/service-account: {{ toJson $annotations | sha256sum | trunc 12 | quote }}
        {{- with .Values.podAnnotations }}{{ toYaml . | nindent 8 }}{{ end }}
    spec:
      serviceAccountName: {{ $name }}
      {{- include "stanch.pod" . | nindent 6 }}
      containers:
        - name: {{ $name }}
          {{- include "stanch.container" (list . $name) | nindent 10 }}
          {{- if $isEmbedded }}
          args: [run]
          volumeMounts:
            - { name: scratch, mountPath: /tmp }
          {{- end }}
          env:
            - { name: STANCH_METRICS_ADDRESS, value: "0.0.0.0:9090" }
            {{- if .Values.webhook.enabled }}
            - { name: STANCH_WEBHOOK_ADDRESS, value: "0.0.0.0:8080" }
            {{- end }}
            {{- if not $isEmbedded }}
            - name: STANCH_QUEUE_URL_PREFIX
              value: {{ required "mode: lambda needs aws.queueUrlPrefix, from the stack's outputs" .Values.aws.queueUrlPrefix | quote }}
            {{- $_ := required "mode: lambda needs aws.region" .Values.aws.region }}
            {{- end }}
            {{- with .Values.aws.region }}
            - { name: AWS_REGION, value: {{ quote . }} }
            {{- end }}
            {{- with .Values.env }}{{ toYaml . | nindent 12 }}{{ end }}
          ports:
            - { name: metrics, containerPort: 9090 }
            {{- if .Values.webhook.enabled }}
            - { name: webhook, containerPort: 8080 }
            {{- end }}
          startupProbe:
            httpGet: { path: /healthz, port: metrics }
            periodSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: { path: /healthz, port: metrics }
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: { path: /readyz, port: metrics }
            timeoutSeconds: 5
          resources: {{- get .Values.resources .Values.mode | toYaml | nindent 12 }}
      {{- if $isEmbedded }}
      volumes:
        - { name: scratch, emptyDir: { sizeLimit: 4Gi } }
      {{- end }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  namespace: stanch-system
  labels: {{- include "stanch.labels" . | nindent 4 }}
spec:
  selector: {{- include "stanch.selector" . | nindent 4 }}
  ports:
    - { name: metrics, port: 9090, targetPort: metrics }
    {{- if .Values.webhook.enabled }}
    - { name: webhook, port: 8080, targetPort: webhook }
    {{- end }}
