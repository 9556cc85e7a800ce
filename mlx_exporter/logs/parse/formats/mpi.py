"""MPI libraries, GASNet, and DAPL, which Intel MPI used."""

from mlx_exporter.logs.parse import roles
from mlx_exporter.logs.parse.formats.syntax import VERBS, completion, setup

FORMATS = (
    # The vendor syndrome is decimal.
    completion(
        "openmpi",
        roles.APPLICATION,
        "status number",
        r"status number %status for wr_id \w++(?: opcode -?\d++)?(?: vendor error %vendor_dec)?",
        before=r"to: %peer_name error polling",
    ),
    completion(
        "mvapich", roles.MVAPICH_PRELUDE, "wc.status=", r"Msg from \d++: wc\.status=%status"
    ),
    # Begins like NCCL's message, but the vendor syndrome is hex.
    completion(
        "mvapich",
        roles.MVAPICH,
        "Got completion",
        r"Got completion with error %status, vendor code=%vendor_hex",
    ),
    completion(
        "dapl",
        roles.APPLICATION,
        "completion ERR",
        r"completion ERR: status %status, op (?:OP_%operation|[^,]{0,40}+),"
        r" vendor_err %vendor_hex(?: - (?!0\.)%peer_address)?",
    ),
    completion(
        "mpich",
        roles.LIBFABRIC_USER,
        "OFI poll failed",
        r"OFI poll failed \([^()]{0,200}? - %status_text",
    ),
    completion(
        "gasnet",
        roles.APPLICATION,
        ("snd status=", "rcv comp-"),
        r"@ \d++> (?:snd |rcv comp->)status=(?:%status|TIMEOUT)",
        status=12,
    ),
    # Fields of its help texts, which it sets in columns.
    setup("openmpi", "", VERBS, r"Function:\s{2,}+%verb\(\)"),
    setup("openmpi", "memlock_limit", "Memlock limit:", r"Memlock limit: \d"),
)
