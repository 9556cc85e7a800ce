{{- if .Values.dashboards.enabled }}
{{- range $path, $_ := .Files.Glob "files/dashboards/*.json" }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "mlx-exporter.name" $ }}-dashboard-{{ base $path | trimSuffix ".json" }}
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{- include "mlx-exporter.labels" (list $ $.Values.dashboards.labels) | nindent 4 }}
  {{- with $.Values.dashboards.annotations }}
  annotations: {{- include "mlx-exporter.yamlOfText" . | nindent 4 }}
  {{- end }}
data:
  # The sidecar puts every chart's dashboards in one folder. The JSON loses its indentation,
  # because `kubectl apply` copies the object into an annotation of at most 256 KiB.
  mlx-exporter-{{ base $path }}: {{ $.Files.Get $path | mustFromJson | toRawJson | toJson }}
{{- end }}
{{- end }}
