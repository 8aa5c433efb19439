{{/* The Deployment, its ServiceAccount, its image and its program share one name. */}}
{{- define "stanch.name" -}}
{{ ternary "stanch" "stanch-forwarder" (eq .Values.mode "embedded") }}
{{- end }}

{{- define "stanch.selector" -}}
app.kubernetes.io/name: {{ include "stanch.name" . }}
{{- end }}

{{- define "stanch.labels" -}}
{{ include "stanch.selector" . }}
app.kubernetes.io/part-of: stanch
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
{{- end }}

{{/* A container's image and security. Takes the root and the image's name. */}}
{{- define "stanch.container" -}}
{{- $root := first . }}
{{- $image := $root.Values.image -}}
image: {{ list (trimSuffix "/" $image.registry) (last .) | compact | join "/" }}:{{ $image.tag | default $root.Chart.AppVersion }}
imagePullPolicy: {{ $image.pullPolicy }}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: { drop: [ALL] }
{{- end }}

{{/* What the Deployment's pod and the uninstall Job's have in common. */}}
{{- define "stanch.pod" -}}
securityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  seccompProfile: { type: RuntimeDefault }
enableServiceLinks: false
{{- $placement := pick .Values "nodeSelector" "tolerations" "affinity" "priorityClassName" }}
{{- range $field, $value := set $placement "imagePullSecrets" .Values.image.pullSecrets }}
{{- if $value }}
{{ $field }}: {{ toJson $value }}
{{- end }}
{{- end }}
{{- end }}
