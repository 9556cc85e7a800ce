{{- $config := include "mlx-exporter.config" . | fromYaml }}
{{- with $config.Error }}{{ fail (printf "config is not a YAML mapping: %s" .) }}{{ end }}
{{- /* Without `logs`, the exporter reads the kernel log. */}}
{{- $readsKmsg := kindIs "invalid" $config.logs }}
{{- range $config.logs }}
{{- if not (and . .name) }}{{ fail "config.logs replaces the default sources, so give each entry in full" }}{{ end }}
{{- if eq (toString .type) "kmsg" }}{{ $readsKmsg = true }}{{ end }}
{{- end }}
{{- $runsPerftest := or $config.probes ($config.responder | default dict).enabled }}
{{- $namesJobs := ne (toString ($config.jobs | default dict).enabled) "false" }}
{{- $repository := required "set image.repository to an image built from deploy/container/Dockerfile" .Values.image.repository }}
{{- $image := printf "%s:%s" $repository (include "mlx-exporter.text" .Values.image.tag | default .Chart.AppVersion) }}
{{- /* `helm upgrade --reuse-values` from version 0.1.0 gives no `survey`. */}}
{{- $survey := .Values.survey | default dict }}
{{- if and $survey.enabled (not (and $survey.directory $survey.intervalSeconds)) }}
{{- fail "set survey.directory and survey.intervalSeconds, or upgrade with --reset-then-reuse-values" }}
{{- end }}
{{- /* A path can be mounted only once. */}}
{{- $logDirectories := .Values.logDirectories | default list | uniq }}
{{- $secrets := .Values.secrets | default list | uniq }}
{{- $surveyFolder := dir ($config.survey_file | default "/var/lib/mlx-exporter-survey/survey.json") }}
{{- $keep := list "+dac_read_search" }}
{{- if $readsKmsg }}{{ $keep = append $keep "+syslog" }}{{ end }}
{{- /* A pod cannot raise its limit on locked memory. */}}
{{- if $runsPerftest }}{{ $keep = append $keep "+ipc_lock" }}{{ end -}}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: {{ include "mlx-exporter.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "mlx-exporter.labels" (list . dict) | nindent 4 }}
spec:
  selector:
    matchLabels: {{- include "mlx-exporter.selector" . | nindent 6 }}
  updateStrategy:
    rollingUpdate:
      maxUnavailable: {{ .Values.maxUnavailable }}
  template:
    metadata:
      labels: {{- include "mlx-exporter.labels" (list . dict) | nindent 8 }}
      annotations:
        checksum/config: {{ include (print .Template.BasePath "/configmap.yaml") . | sha256sum | quote }}
        {{- with .Values.podAnnotations }}{{ include "mlx-exporter.yamlOfText" . | nindent 8 }}{{ end }}
    spec:
      # For the host's name, its addresses, ethtool statistics and RoCE GIDs.
      hostNetwork: true
      {{- if $namesJobs }}
      # The kernel names a device's users only to a reader that can see their processes.
      hostPID: true
      {{- end }}
      dnsPolicy: ClusterFirstWithHostNet
      automountServiceAccountToken: false
      {{- range list "affinity" "imagePullSecrets" "nodeSelector" "priorityClassName" "tolerations" }}
      {{- if index $.Values . }}{{ pick $.Values . | include "mlx-exporter.yamlOfText" | nindent 6 }}{{ end }}
      {{- end }}
      containers:
        - name: exporter
          image: {{ quote $image }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          command: [drop-root, {{ join "," $keep | quote }}, tini, "-s", "--", mlx-exporter]
          args:
            - serve
            - --config.file=/etc/mlx-exporter/config.yml
            - --path.sysfs=/host/sys
            - --web.listen-address=:{{ .Values.port }}
            {{- if .Values.webConfig }}
            - --web.config.file=/etc/mlx-exporter/web.yml
            {{- end }}
            {{- range .Values.extraArgs }}
            - {{ include "mlx-exporter.text" . | toJson }}
            {{- end }}
          # So that `kubectl exec POD -- mlx-exporter repaired` needs no flags.
          env:
            - {name: MLX_EXPORTER_CONFIG_FILE, value: /etc/mlx-exporter/config.yml}
            - {name: MLX_EXPORTER_SYSFS, value: /host/sys}
          securityContext:
            # Only until drop-root has run, and for `kubectl exec`.
            runAsUser: 0
            readOnlyRootFilesystem: true
            {{- if or $readsKmsg $runsPerftest }}
            privileged: true
            {{- else }}
            allowPrivilegeEscalation: false
            seccompProfile: {type: RuntimeDefault}
            capabilities:
              drop: [ALL]
              add: [CHOWN, DAC_READ_SEARCH, SETGID, SETPCAP, SETUID]
            {{- end }}
          ports:
            - {name: metrics, containerPort: {{ .Values.port }}}
          {{- range $probe, $path := dict "livenessProbe" "/-/healthy" "readinessProbe" "/-/ready" }}
          {{ $probe }}:
            {{- if ($.Values.webConfig | default dict).tls_server_config }}
            # The kubelet has no client certificate.
            tcpSocket: {port: metrics}
            {{- else }}
            httpGet: {port: metrics, path: {{ $path }}}
            {{- end }}
            timeoutSeconds: 5
            failureThreshold: 6
          {{- end }}
          resources: {{- toYaml .Values.resources | nindent 12 }}
          volumeMounts:
            - {name: config, mountPath: /etc/mlx-exporter, readOnly: true}
            - {name: state, mountPath: /var/lib/mlx-exporter}
            - {name: sys, mountPath: /host/sys, readOnly: true}
            {{- if $readsKmsg }}
            - {name: kmsg, mountPath: /dev/kmsg, readOnly: true}
            {{- end }}
            {{- if $runsPerftest }}
            - {name: infiniband, mountPath: /dev/infiniband}
            {{- end }}
            {{- if $survey.enabled }}
            - {name: survey, mountPath: {{ quote $surveyFolder }}, readOnly: true}
            {{- end }}
            {{- range $index, $path := $logDirectories }}
            - {name: logs-{{ $index }}, mountPath: {{ quote $path }}, readOnly: true}
            {{- end }}
            {{- range $index, $name := $secrets }}
            - {name: secret-{{ $index }}, mountPath: /etc/mlx-exporter-secrets/{{ include "mlx-exporter.text" $name }}, readOnly: true}
            {{- end }}
        {{- if $survey.enabled }}
        - name: survey
          image: {{ quote $image }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          command:
            - tini
            - -sg
            - --
            - sh
            - -c
            - while :; do mlx-exporter "$@" >/dev/null; sleep {{ int $survey.intervalSeconds }}; done
            - sh
          args:
            - survey
            - --config.file=/etc/mlx-exporter/config.yml
            - --path.sysfs=/host/sys
            {{- if $survey.nodeNameMap }}
            - --node-name-map=/etc/mlx-exporter/node-name-map
            {{- end }}
          # mlxlink tests the user id, and writes to the adapter's files under /sys.
          securityContext: {runAsUser: 0, privileged: true, readOnlyRootFilesystem: true}
          resources: {{- toYaml $survey.resources | nindent 12 }}
          volumeMounts:
            - {name: config, mountPath: /etc/mlx-exporter, readOnly: true}
            - {name: survey, mountPath: {{ quote $surveyFolder }}}
            - {name: sys, mountPath: /host/sys, readOnly: true}
            - {name: infiniband, mountPath: /dev/infiniband}
            - {name: locks, mountPath: /tmp}
            {{- if $survey.lldp }}
            - {name: run, mountPath: /host/run, readOnly: true}
            {{- end }}
        {{- end }}
      volumes:
        - name: config
          configMap: {name: {{ include "mlx-exporter.name" . }}}
        - name: state
          hostPath: {path: {{ quote .Values.stateDirectory }}, type: DirectoryOrCreate}
        # All of it: the entries of /sys/class are relative links.
        - name: sys
          hostPath: {path: /sys, type: Directory}
        {{- if $readsKmsg }}
        - name: kmsg
          hostPath: {path: /dev/kmsg, type: CharDevice}
        {{- end }}
        {{- if $survey.enabled }}
        - name: survey
          hostPath: {path: {{ quote $survey.directory }}, type: DirectoryOrCreate}
        # mlxlink shares its locks there with the host's own firmware tools.
        - name: locks
          hostPath: {path: /tmp, type: Directory}
        {{- if $survey.lldp }}
        # The folder, since lldpd makes its socket anew at each start.
        - name: run
          hostPath: {path: /run, type: Directory}
        {{- end }}
        {{- end }}
        {{- if or $runsPerftest $survey.enabled }}
        # No type, so that a node whose driver failed still gets an exporter to say so.
        - name: infiniband
          hostPath: {path: /dev/infiniband}
        {{- end }}
        {{- range $index, $path := $logDirectories }}
        - name: logs-{{ $index }}
          hostPath: {path: {{ quote $path }}}
        {{- end }}
        {{- range $index, $name := $secrets }}
        - name: secret-{{ $index }}
          secret: {secretName: {{ include "mlx-exporter.text" $name | quote }}}
        {{- end }}
