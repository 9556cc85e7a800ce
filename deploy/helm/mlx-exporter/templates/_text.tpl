{{- /* Helm reads 1 and true as a number and a boolean, where Kubernetes accepts only text. */}}

{{- /* A scalar as text. Printing would give a large number an exponent. */}}
{{- define "mlx-exporter.text" -}}
{{- if kindIs "string" . }}{{ . }}{{ else if not (kindIs "invalid" .) }}{{ toJson . }}{{ end -}}
{{- end }}

{{- /* A mapping as YAML, with its scalars as text at any depth. */}}
{{- define "mlx-exporter.yamlOfText" -}}
{{- include "mlx-exporter.flowOfText" . | fromYaml | toYaml -}}
{{- end }}

{{- /* Keeps nulls, and the two numbers that tolerations and affinities have. */}}
{{- define "mlx-exporter.flowOfText" -}}
{{- if kindIs "map" . -}}
{
{{- range $key, $value := . }}
{{- if or (kindIs "invalid" $value) (eq $key "tolerationSeconds") (and (eq $key "weight") (or $.preference $.podAffinityTerm)) }}
{{- toJson $key }}: {{ toJson $value }},
{{- else }}
{{- toJson $key }}: {{ include "mlx-exporter.flowOfText" $value }},
{{- end }}
{{- end -}}
}
{{- else if kindIs "slice" . -}}
[{{ range . }}{{ include "mlx-exporter.flowOfText" . }},{{ end }}]
{{- else -}}
{{- include "mlx-exporter.text" . | toJson -}}
{{- end -}}
{{- end }}
