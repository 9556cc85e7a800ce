{{- define "mlx-exporter.name" -}}
{{- $name := contains .Chart.Name .Release.Name | ternary .Release.Name (printf "%s-%s" .Release.Name .Chart.Name) -}}
{{- $name | trunc 63 | trimSuffix "-" -}}
{{- end }}

{{- define "mlx-exporter.selector" -}}
app.kubernetes.io/name: {{ .Chart.Name }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- /* Takes the root context and the user's own labels, which win. */}}
{{- define "mlx-exporter.labels" -}}
{{- $root := first . -}}
{{- $labels := include "mlx-exporter.selector" $root | fromYaml -}}
{{- $_ := set $labels "app.kubernetes.io/version" $root.Chart.AppVersion -}}
{{- $_ := set $labels "app.kubernetes.io/managed-by" $root.Release.Service -}}
{{- range $key, $value := last . | default dict }}{{ $_ := set $labels $key $value }}{{ end -}}
{{- include "mlx-exporter.yamlOfText" $labels -}}
{{- end }}

{{- /*
The default configuration, or the user's. A mapping is laid over the default, so that one --set
loses nothing else. Text, or a mapping that has `logs`, is a whole configuration.
*/}}
{{- define "mlx-exporter.config" -}}
{{- $own := .Values.config -}}
{{- $mountsPodLogs := false -}}
{{- range .Values.logDirectories -}}
{{- if hasPrefix (clean .) "/var/log/pods" }}{{ $mountsPodLogs = true }}{{ end -}}
{{- end -}}
{{- if and $own (kindIs "string" $own) -}}
{{- $own -}}
{{- else if hasKey ($own | default dict) "logs" -}}
{{- toYaml $own -}}
{{- else -}}
{{- $config := mergeOverwrite (.Files.Get "files/config.yml" | fromYaml) ($own | default dict) -}}
{{- /* That leaves the kernel log, and no source whose folder is missing. */ -}}
{{- if not $mountsPodLogs }}{{ $_ := unset $config "logs" }}{{ end -}}
{{- toYaml $config -}}
{{- end -}}
{{- end }}

{{- /*
Takes the root context and a kind of the Prometheus Operator's, and is empty unless the cluster is
known to lack it. Only a real cluster lists its kinds, so plain `helm template` renders everything.
*/}}
{{- define "mlx-exporter.clusterLacks" -}}
{{- $kinds := (first .).Capabilities.APIVersions -}}
{{- if and ($kinds.Has "apps/v1/DaemonSet") (not ($kinds.Has (print "monitoring.coreos.com/v1/" (last .)))) -}}
true
{{- end -}}
{{- end }}
