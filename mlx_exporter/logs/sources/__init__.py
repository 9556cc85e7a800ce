"""Where log bytes come from. Nothing here knows of RDMA."""
