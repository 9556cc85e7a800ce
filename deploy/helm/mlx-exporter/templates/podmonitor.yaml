{{- if and .Values.podMonitor.enabled (not (include "mlx-exporter.clusterLacks" (list . "PodMonitor"))) }}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: {{ include "mlx-exporter.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "mlx-exporter.labels" (list . .Values.podMonitor.labels) | nindent 4 }}
spec:
  selector:
    matchLabels: {{- include "mlx-exporter.selector" . | nindent 6 }}
  podMetricsEndpoints:
    - port: metrics
      {{- with .Values.podMonitor.interval }}
      interval: {{ quote . }}
      {{- end }}
      # Or the exporter's own namespace would push aside that of the pod in mlx_job_info.
      honorLabels: true
      scheme: {{ if (.Values.webConfig | default dict).tls_server_config }}https{{ else }}http{{ end }}
      {{- with .Values.podMonitor.tlsConfig }}
      tlsConfig: {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- with .Values.podMonitor.basicAuth }}
      basicAuth: {{- toYaml . | nindent 8 }}
      {{- end }}
      relabelings:
        # Alerts and dashboards name a host by its instance.
        - {action: replace, sourceLabels: [__meta_kubernetes_pod_node_name], targetLabel: instance}
        # Counts outlive a pod, so its name must not start new series.
        - {action: labeldrop, regex: pod}
{{- end }}
