{{- if and .Values.prometheusRule.enabled (not (include "mlx-exporter.clusterLacks" (list . "PrometheusRule"))) }}
{{- /* Read as data, so that Helm leaves the annotations' templates to Prometheus. */}}
{{- $groups := list }}
{{- range $path, $_ := .Files.Glob "files/rules/*.yml" }}
{{- $groups = concat $groups ($.Files.Get $path | fromYaml).groups }}
{{- end }}
{{- range $groups }}
{{- if eq .name "mlx-site" }}
{{- $links := (first .rules).labels }}
{{- with $.Values.prometheusRule.runbooks }}{{ $_ := set $links "runbooks" . }}{{ end }}
{{- with $.Values.prometheusRule.grafana }}{{ $_ := set $links "grafana" (trimSuffix "/" .) }}{{ end }}
{{- end }}
{{- end }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ include "mlx-exporter.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "mlx-exporter.labels" (list . .Values.prometheusRule.labels) | nindent 4 }}
spec:
  groups: {{- toYaml $groups | nindent 4 }}
{{- end }}
