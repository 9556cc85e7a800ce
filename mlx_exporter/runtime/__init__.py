"""Small helpers that know nothing of RDMA."""
