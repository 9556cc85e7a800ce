apiVersion: v2
name: mlx-exporter
description: Prometheus exporter that decodes RDMA errors on NVIDIA/Mellanox adapters
type: application
version: 0.3.0
appVersion: "0.3.0"
