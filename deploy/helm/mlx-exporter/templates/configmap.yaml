apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "mlx-exporter.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "mlx-exporter.labels" (list . dict) | nindent 4 }}
data:
  config.yml: {{ include "mlx-exporter.config" . | toJson }}
  {{- with (.Values.survey | default dict).nodeNameMap }}
  node-name-map: {{ toJson . }}
  {{- end }}
  {{- with .Values.webConfig }}
  web.yml: {{ toYaml . | toJson }}
  {{- end }}
