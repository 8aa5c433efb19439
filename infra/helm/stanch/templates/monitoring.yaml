{{- if .Values.serviceMonitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: stanch
  namespace: stanch-system
  labels: {{- merge (include "stanch.labels" . | fromYaml) .Values.serviceMonitor.labels | toYaml | nindent 4 }}
spec:
  selector:
    matchLabels: {{- include "stanch.selector" . | nindent 6 }}
  endpoints:
    - port: metrics
{{- end }}
{{- if .Values.dashboard.enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: stanch-dashboard
  namespace: stanch-system
  labels: {{- merge (include "stanch.labels" . | fromYaml) .Values.dashboard.labels | toYaml | nindent 4 }}
data:
  stanch.json: {{ .Files.Get "files/dashboard.json" | quote }}
{{- end }}
