{{- if hasKey .Values.settings.spec "paused" }}
{{- fail "settings.spec.paused cannot be set, as an upgrade would then undo a pause: use `stanch pause`" }}
{{- end }}
{{- $chosen := dict "SREWatch" .Values.watch "RemediationSettings" .Values.settings }}
{{- range .Files.Get "files/defaults.yaml" | splitList "\n---\n" }}
{{- $object := fromYaml . }}
{{- $values := get $chosen $object.kind }}
{{- if $values.create }}
{{- if and $.Values.clusterName (eq $object.kind "RemediationSettings") }}
{{- $_ := set $object.spec "clusterName" $.Values.clusterName }}
{{- end }}
{{- range $field, $value := $values.spec }}{{ $_ := set $object.spec $field $value }}{{ end }}
---
{{ toYaml $object }}
{{- end }}
{{- end }}

{{- range $name, $spec := .Values.policies }}
---
apiVersion: stanch.dev/v1alpha1
kind: RemediationPolicy
metadata:
  name: {{ quote $name }}
spec: {{- toYaml $spec | nindent 2 }}
{{- end }}
