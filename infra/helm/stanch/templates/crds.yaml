{{- /*
Helm installs crds/ before anything else, which the defaults need, but never upgrades it. So an
upgrade renders the same files as templates, and adopts them by the annotations that they carry.
Those name one release; any other upgrades its CRDs with `stanch install --crds-only`.
*/}}
{{- if and .Release.IsUpgrade (eq .Release.Name "stanch") (eq .Release.Namespace "stanch-system") }}
{{- range $path, $_ := .Files.Glob "crds/*.yaml" }}
---
{{ $.Files.Get $path }}
{{- end }}
{{- end }}
