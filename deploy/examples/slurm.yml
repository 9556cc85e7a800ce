# A Slurm compute node with eight 400 Gb/s rails. Change the devices to your own.

logs:
  - name: kernel
    type: kmsg

  # Services such as storage clients. Kernel entries are left to the source above.
  - name: services
    type: journal

  # The output of the jobs whose batch host this is.
  - name: jobs
    type: jobs

# Without this, a link that never came up looks like a port with no cable.
expect:
  - {active_ports: 8}
  # To pin the rate, name the jobs' devices. `rdma link` lists them, and their numbers can have gaps.
  # - {devices: "mlx5_[01],mlx5_[4-9]", active_ports: 8, rate_gbps: 400}

# Under systemd these need the drop-in systemd/probes.conf. A node at work skips them.
probes:
  - {name: rails01, device: mlx5_0, peer_device: mlx5_1, interval: 6h}
  - {name: rails23, device: mlx5_2, peer_device: mlx5_3, interval: 6h}
  - {name: rails45, device: mlx5_4, peer_device: mlx5_5, interval: 6h}
  - {name: rails67, device: mlx5_6, peer_device: mlx5_7, interval: 6h}
