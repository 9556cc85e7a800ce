# A Kubernetes node. This is also the Helm chart's default.
# There is no `hostname`: on the host's network, a pod has the host's name.

logs:
  # The chart makes the container privileged for this source's sake.
  - name: kernel
    type: kmsg

  - name: pods
    type: file
    # The kubelet's rotated files are found beside these.
    paths: ["/var/log/pods/*/*/*.log"]
    # Containers print their pods' names, but their errors are this node's.
    scope: local

devices:
  # A DaemonSet also runs on nodes without an adapter, which is no fault of theirs.
  optional: true
  # They come and go with pods, and reading each one costs firmware commands.
  virtual_functions: false
