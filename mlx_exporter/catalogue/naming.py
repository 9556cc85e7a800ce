"""How RDMA devices and switches are named. The patterns work in Python and in PromQL."""

# How the names begin that drivers and udev give to RDMA devices. No host is likely to have one.
STANDARD_DEVICE = r"(?:mlx[45]_|(?:ib|roce)[psoP]\d|(?:rxe|siw|irdma)\d|bnxt_re|erdma_|hfi1_)"
# How a word begins that is probably an RDMA device, where the text around it suggests a device. A
# site can choose any name, so use this only where a log's format does not say what the word is.
RDMA_DEVICE = rf"(?:{STANDARD_DEVICE}|roce|rxe|siw|irdma|erdma)"

# A managed switch describes itself as "MF0;leaf12:MQM9700/U1", and people call it leaf12. The two
# groups, joined, give that name. The second is a director's slot, as in "core1/L05".
MANAGED_SWITCH = "MF0;([^:]+):[^/]+(/[^/]+)?/U1"
# All unmanaged switches have this in their description, so they go by their id instead.
UNMANAGED_SWITCH = "Mellanox Technologies"
