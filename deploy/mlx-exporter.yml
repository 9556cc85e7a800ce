# A starting point for `mlx-exporter serve --config.file`, safe on any host. Every key is optional.
# Check a file with `mlx-exporter check-config FILE`. There are fuller ones in examples/.

# Where counts and read positions are kept between restarts.
state_dir: /var/lib/mlx-exporter

# A host with no adapter at all raises no alert. On hosts that must have one, remove this.
devices:
  optional: true

# This list replaces the default, which is the same.
logs:
  - name: kernel
    type: kmsg
  # The output of this host's Slurm jobs and pods, if it has any.
  - name: jobs
    type: jobs
  # Add the logs of your services. Name only folders that this host has: a missing one raises an alert.
  # - name: storage
  #   type: file
  #   paths:
  #     - /var/log/daos/*.log
  #   # Skip what these files held before they were first followed.
  #   start_at: end

# A probe fills the link while it runs, so there are none by default.
# probes:
#   - {name: rail0, test: write_bw, device: mlx5_0, peer_device: mlx5_1, interval: 1h}
