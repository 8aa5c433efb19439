{{- $secrets := deepCopy .Values.secrets }}
{{- range .Values.settings.spec.repositories }}
{{- with .tokenSecretRef }}{{ $_ := set $secrets "git" (append $secrets.git .name) }}{{ end }}
{{- with dig "github" "signer" "privateKeySecretRef" "name" "" . }}{{ $_ := set $secrets "git" (append $secrets.git .) }}{{ end }}
{{- with .webhookSecretRef }}{{ $_ := set $secrets "webhook" (append $secrets.webhook .name) }}{{ end }}
{{- end }}
{{- range append $secrets.model "stanch-model" }}
{{- if has . (append $secrets.git "stanch-git") }}
{{- fail (printf "the Secret %s would serve both a repository and a model: give each its own, so that what calls a model cannot write to Git" .) }}
{{- end }}
{{- end }}

{{- range .Files.Get "files/rbac.yaml" | splitList "\n---\n" }}
{{- $object := fromYaml . }}
{{- with dig "metadata" "labels" "stanch.dev/secrets" "" $object }}
{{- $rule := first $object.rules }}
{{- $_ := set $rule "resourceNames" (concat $rule.resourceNames (get $secrets .) | uniq) }}
{{- end }}
{{- if and $object.subjects (eq $.Values.mode "embedded") }}
{{- $_ := set $object "subjects" (list (dict "kind" "ServiceAccount" "namespace" "stanch-system" "name" "stanch")) }}
{{- end }}
---
{{ toYaml $object }}
{{- end }}

{{- range list "responder-role" "admission-policy" "config-map-policy" }}
---
{{ $.Files.Get (printf "files/%s.yaml" .) }}
{{- end }}
