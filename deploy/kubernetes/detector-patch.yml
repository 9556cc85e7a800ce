# Adds the plugin to the DaemonSet in node-problem-detector's own manifest. See docs/kubernetes.md.
spec:
  template:
    spec:
      containers:
        - name: node-problem-detector
          args: [--config.custom-plugin-monitor=/rdma-health/rdma-health.json]
          env:
            # The exporter's pod uses the host's network.
            - name: HOST_IP
              valueFrom:
                fieldRef: {fieldPath: status.hostIP}
          volumeMounts:
            - {name: rdma-health, mountPath: /rdma-health, readOnly: true}
      volumes:
        - name: rdma-health
          # 0755: the plugin must be executable.
          configMap: {name: rdma-health, defaultMode: 493}
