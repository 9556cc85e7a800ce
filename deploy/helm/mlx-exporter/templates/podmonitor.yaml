{{- if .Values.podMonitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: {{ include "mlx-exporter.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "mlx-exporter.labels" . | nindent 4 }}
    {{- with .Values.podMonitor.labels }}{{ toYaml . | nindent 4 }}{{ end }}
spec:
  selector:
    matchLabels: {{- include "mlx-exporter.selector" . | nindent 6 }}
  podMetricsEndpoints:
    - port: metrics
      interval: {{ .Values.podMonitor.interval }}
      # Or the exporter's own namespace would push aside that of the pod in mlx_job_info.
      honorLabels: true
      scheme: {{ if .Values.webConfig.tls_server_config }}https{{ else }}http{{ end }}
      {{- with .Values.podMonitor.tlsConfig }}
      tlsConfig: {{- toYaml . | nindent 8 }}
      {{- end }}
      relabelings:
        # Alerts and dashboards name a host by its instance.
        - {action: replace, sourceLabels: [__meta_kubernetes_pod_node_name], targetLabel: instance}
        # Counts outlive a pod, so its name must not start new series.
        - {action: labeldrop, regex: pod}
{{- end }}
