"""How RDMA devices and switches are named. The patterns work in Python and in PromQL."""

# How the names of RDMA devices begin, as drivers and udev give them. A site can choose others.
RDMA_DEVICE = r"(?:mlx[45]_|ib[pso]\d|ibP\d|roce|rxe|siw|bnxt_re|irdma|erdma|hfi1_)"

# A managed switch describes itself as "MF0;leaf12:MQM9700/U1", and people call it leaf12. The two
# groups, joined, give that name. The second is a director's slot, as in "core1/L05".
MANAGED_SWITCH = "MF0;([^:]+):[^/]+(/[^/]+)?/U1"
# All unmanaged switches have this in their description, so they go by their id instead.
UNMANAGED_SWITCH = "Mellanox Technologies"
