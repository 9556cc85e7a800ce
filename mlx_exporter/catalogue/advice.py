"""What each error means, whose problem it is and what to check first.

NVIDIA publishes no table of vendor syndromes. Those here come from driver sources and public
reports, and `evidence` says which. One vendor value can mean different things under different
statuses, so they are keyed by the pair.
"""

from dataclasses import replace

from mlx_exporter.catalogue.terms import Advice, Confidence

VERSIONS = "Note the driver and firmware versions: `mlx-exporter doctor`."
PEER_LOG = "Read the peer's log for the same second."
_HOST_MEMORY = (
    "If the buffer is in GPU memory, retry from the host's.",
    "NCCL: `NCCL_NET_GDR_LEVEL=0` keeps it to host memory.",
    "perftest: leave out `--use_cuda`.",
)
_ACS = "Look for PCIe ACS between GPU and adapter: `sudo lspci -vvv | grep ACSCtl`."
_IOMMU = "Look for IOMMU faults just before: `sudo dmesg -T | grep -E 'DMAR|AMD-Vi'`."
PEERMEM = "See that DMA-BUF or nvidia-peermem is active: `lsmod | grep peermem`."
_FIRMWARE = "Look for firmware faults: `sudo dmesg -T | grep -E 'mlx[45].*(health|synd|atal)'`."
_IN_REGION = "Check that the buffer lies wholly inside its registered region."
_STILL_REGISTERED = "Check that the buffer stays registered until its request completes."

_DEFINITION = "the status's definition; no public report with a cause was found"
_STUDY = "one independent fault-injection study"

_MALFORMED = Advice(
    "The adapter found the work request malformed, or wrong for its queue pair.",
    "application",
    "low",
    "the status's definition; most public reports found no cause",
    ("A bug in the library or driver that built the request.",),
    (VERSIONS, "Note the version of the communication library, and try another."),
)
_BLOCKED_AT_PEER = Advice(
    "The request was valid, but the peer could not carry it out.",
    "host",
    "medium",
    "public reports, in which it is often the far end's view of a blocked DMA",
    ("PCIe ACS or an IOMMU on the peer.", "GPUDirect not enabled on the peer."),
    (
        f"Run these on the peer. {_ACS}",
        "NCCL: run them on this host if the line says `(Flush)`.",
        PEERMEM,
        *_HOST_MEMORY,
    ),
)
LINK_LOCAL = (
    "A GID here is link-local (fe80::), which no router forwards. On routed RoCE, use the index of "
    "a RoCE v2 GID that has an IP address: `grep . /sys/class/infiniband/*/ports/*/gids/*`."
)


def _unused(meaning: str) -> Advice:
    """The advice for a status that verbs defines, but that mlx4 and mlx5 never report."""
    return Advice(
        f"{meaning} mlx4 and mlx5 have no syndrome for this status.",
        "unknown",
        "low",
        _DEFINITION,
        checks=("Check that the number is an ibv_wc_status, and which driver reported it.",),
    )


BY_STATUS: dict[str, Advice] = {
    "loc_len_err": Advice(
        "The message did not fit its buffer, or was longer than the port allows.",
        "application",
        "medium",
        "the status's definition and a few public reports",
        ("A receive buffer smaller than the message sent to it.", "A send above `max_msg_sz`."),
        (
            "Compare message and receive buffer sizes on both ends.",
            "Read the port's limit: `ibv_devinfo -v | grep max_msg_sz`.",
        ),
    ),
    "loc_qp_op_err": Advice(
        "The request could not be sent: it was malformed, or wrong for its queue pair or port.",
        "unknown",
        "low",
        "the status's definition, and faults injected on Soft-RoCE",
        (
            *_MALFORMED.causes,
            "Soft-RoCE, which has no vendor syndromes: the link went down or lost its address.",
        ),
        (
            "See whether the port went down or lost its address: `mlx-exporter doctor`.",
            *_MALFORMED.checks,
        ),
    ),
    "loc_prot_err": Advice(
        "The adapter could not use a local buffer: a bad key or range, or a failed DMA.",
        "unknown",
        "medium",
        "public reports, which split between software and PCIe; the vendor syndrome decides",
        (
            "A buffer that was never registered, or was deregistered too early.",
            "PCIe ACS or an IOMMU blocking the DMA, above all to GPU memory.",
        ),
        (*_HOST_MEMORY, _IOMMU, _STILL_REGISTERED),
    ),
    "wr_flush_err": Advice(
        "The request was discarded because its queue pair had already failed or was closing.",
        "none",
        "high",
        "the status's definition and many public reports",
        ("An earlier error on the same queue pair.", "An orderly shutdown."),
        ("Find the earliest error that is not a flush, on this host and on the peer.",),
    ),
    "mw_bind_err": Advice(
        "A memory registration posted to the send queue failed.",
        "host",
        "medium",
        "public reports, all of registrations made by the kernel",
        ("A driver bug in NVMe-oF, SRP or on-demand paging.", "Firmware (suggested for NFS)."),
        (
            VERSIONS,
            "Find out whether on-demand paging is in use.",
            "Expect remote access errors on the peer; they follow from this one.",
        ),
    ),
    "bad_resp_err": Advice(
        "The peer answered with a packet that does not fit the request.",
        "unknown",
        "low",
        _DEFINITION,
        checks=(PEER_LOG, VERSIONS),
    ),
    "loc_access_err": Advice(
        "An incoming RDMA write with immediate data broke a local buffer's protection.",
        "application",
        "low",
        _DEFINITION,
        checks=("Check the key, range and access flags that the peer was given.",),
    ),
    "rem_inv_req_err": Advice(
        "The peer received the request and rejected it as invalid.",
        "application",
        "high",
        "public reports with confirmed fixes",
        (
            "The two ends disagree on the path MTU.",
            "The peer's queue pair does not allow the operation.",
            "The message is larger than the peer's receive buffer.",
        ),
        (
            "Compare MTU, operation and buffer size on both ends: `ibv_devinfo | grep mtu`.",
            "Look for failed firmware commands just before: `sudo dmesg -T | grep op_mod`.",
        ),
    ),
    "rem_access_err": Advice(
        "The fabric delivered the request, and the peer refused its key, range or rights.",
        "application",
        "high",
        "public reports with confirmed fixes",
        (
            "The peer freed or re-registered memory, or restarted, while its key was in use.",
            "The two ends run with different sizes, options or versions.",
            "NCCL: it chose an adapter meant for NVSwitch management.",
        ),
        (
            "perftest: give both ends the same size, and `-a` to both or neither.",
            "Read the peer's log for the same second: did it restart or free memory?",
            "Compare options and versions on both ends.",
            "NCCL: compare `NCCL_IB_HCA` on both ends.",
            "Find the peer that refused: "
            "`grep . /sys/class/infiniband/*/ports/*/hw_counters/resp_remote_access_errors`.",
        ),
    ),
    "rem_op_err": replace(
        _BLOCKED_AT_PEER,
        owner="unknown",
        confidence="low",
        evidence="public reports, and faults injected on Soft-RoCE",
        causes=(
            *_BLOCKED_AT_PEER.causes,
            "Soft-RoCE, which has no vendor syndromes: the peer's process was killed.",
        ),
        checks=(*_BLOCKED_AT_PEER.checks, PEER_LOG),
    ),
    "retry_exc_err": Advice(
        "The peer never acknowledged, and the adapter gave up retrying.",
        "fabric",
        "high",
        "many public reports with confirmed fixes",
        (
            "The peer's process or host died, or a link went down.",
            "RoCE: a wrong GID (link-local or v1), no route, or a lossy traffic class.",
            "InfiniBand: a wrong partition or service level.",
            "Congestion.",
        ),
        (
            "If it failed at once, check the GID index, the route between rails, or the "
            "partition. If it had been running, see if the peer is alive.",
            "Read the peer's log for a crash, OOM kill or Xid. Then check links and congestion.",
            "Check ports and GIDs on both ends: `mlx-exporter doctor`.",
            "Run `ib_write_bw` between the same two devices, with the same GID index.",
            "RoCE: compare routes, MTU, PFC and ECN. InfiniBand: `ibstat` and the P_Key table.",
            "Raise the timeout last: it cannot help where there is no path.",
        ),
    ),
    "rnr_retry_exc_err": Advice(
        "The peer kept answering that it had no receive posted.",
        "application",
        "medium",
        "the status's definition; one public report, with no cause",
        ("The receiver is stalled or short of buffers.", "The RNR retry count is low."),
        (
            "See if the receiving process is stuck.",
            "On the peer: `grep . /sys/class/infiniband/*/ports/*/hw_counters/out_of_buffer`.",
        ),
    ),
    "rem_abort_err": Advice(
        "The operation was aborted.", "unknown", "low", _DEFINITION, checks=(PEER_LOG,)
    ),
    "fatal_err": Advice(
        "The driver reported a fatal error.", "host", "low", _DEFINITION, checks=(_FIRMWARE,)
    ),
    "general_err": Advice(
        "The adapter gave a syndrome that the driver has no name for.",
        "unknown",
        "low",
        "the drivers' source",
        checks=(_FIRMWARE, "Send the whole dump to the adapter's vendor."),
    ),
    "resp_timeout_err": _unused("A response timed out."),
    "loc_eec_op_err": _unused("A reliable-datagram context was inconsistent."),
    "loc_rdd_viol_err": _unused("A reliable-datagram domain did not match."),
    "rem_inv_rd_req_err": _unused("The peer rejected a reliable-datagram request."),
    "inv_eecn_err": _unused("A reliable-datagram context number was invalid."),
    "inv_eec_state_err": _unused("A reliable-datagram context was in the wrong state."),
    "tm_err": _unused("A tag-matching operation failed."),
    "tm_rndv_incomplete": _unused("Software must finish a tag-matching rendezvous."),
}


def _seen_with(status: str, confidence: Confidence, evidence: str) -> Advice:
    """The status's advice, with this vendor syndrome's own confidence and evidence."""
    return replace(BY_STATUS[status], confidence=confidence, evidence=evidence)


def _pairing(status: str, where: str, general: Advice | None = None) -> Advice:
    """The status's advice, for a vendor syndrome that was seen with it but is not understood."""
    general = general or BY_STATUS[status]
    evidence = f"{general.evidence}; this vendor syndrome was seen {where}, meaning unknown"
    return replace(general, evidence=evidence)


BY_PAIR: dict[tuple[str, int], Advice] = {
    ("loc_len_err", 0x68): _pairing("loc_len_err", "on sends, once without inline headers"),
    ("loc_len_err", 0x69): _pairing("loc_len_err", "once, on a very large send"),
    ("loc_len_err", 0xDA): _pairing("loc_len_err", "once, on a read with on-demand paging"),
    ("loc_qp_op_err", 0x67): Advice(
        "The adapter hit a bus error while it read the work request.",
        "host",
        "medium",
        "Mellanox's answer to one report about a first-generation ConnectX",
        ("PCIe errors.",),
        ("Look for PCIe errors: `sudo dmesg -T | grep -E 'AER|PCIe Bus Error'`.", VERSIONS),
    ),
    ("loc_qp_op_err", 0x68): _pairing(
        "loc_qp_op_err", "on sends, once from a driver race", _MALFORMED
    ),
    ("loc_qp_op_err", 0x6F): _pairing("loc_qp_op_err", "on mlx4", _MALFORMED),
    ("loc_qp_op_err", 0x70): _pairing("loc_qp_op_err", "on mthca", _MALFORMED),
    ("loc_prot_err", 0x30): _pairing("loc_prot_err", "on a receive, before a firmware assert"),
    ("loc_prot_err", 0x32): Advice(
        "A receive buffer had a bad key.",
        "unknown",
        "low",
        "a UCX sample, and one confirmed driver bug",
        ("A receive buffer that is not registered.", "A driver bug with hardware GRO on arm64."),
        (_STILL_REGISTERED, VERSIONS, _FIRMWARE),
    ),
    ("loc_prot_err", 0x33): Advice(
        "An RDMA read went into a region that lacks local write access.",
        "application",
        "low",
        _STUDY,
        ("The region was registered without IBV_ACCESS_LOCAL_WRITE.",),
        ("Check the region's access flags.",),
    ),
    ("loc_prot_err", 0x3A): _pairing("loc_prot_err", "on the responder"),
    ("loc_prot_err", 0x51): Advice(
        "The adapter's DMA to the buffer was blocked. This is typical of GPUDirect.",
        "host",
        "medium",
        "many public reports; disabling PCIe ACS is a confirmed fix",
        ("PCIe ACS.", "An IOMMU fault.", "Neither nvidia-peermem nor DMA-BUF is active."),
        (_ACS, *_HOST_MEMORY, _IOMMU, PEERMEM),
    ),
    ("loc_prot_err", 0x52): Advice(
        "The request used a local key that is invalid or already freed.",
        "application",
        "medium",
        f"a dump decoded by a Mellanox engineer, and {_STUDY}",
        ("The buffer was deregistered while the request was in flight.",),
        (_STILL_REGISTERED,),
    ),
    ("loc_prot_err", 0x53): Advice(
        "The buffer reaches beyond its memory region.",
        "application",
        "low",
        f"{_STUDY}; reports from SPDK and DPDK found no cause",
        ("A wrong address or length.",),
        (_IN_REGION,),
    ),
    ("loc_prot_err", 0x56): Advice(
        "The adapter could not use a local buffer, right after an IOMMU page fault.",
        "host",
        "low",
        "one report from NVMe-oF",
        ("Pages unmapped too early, or a bad DMA address.",),
        (_IOMMU, VERSIONS),
    ),
    ("wr_flush_err", 0x05): replace(
        BY_STATUS["wr_flush_err"],
        meaning="The kernel flushed the request itself: the device is in internal-error state.",
        evidence="the mlx5 driver's source in Linux 4.x",
        causes=("A firmware or PCIe failure.",),
        checks=(_FIRMWARE,),
    ),
    ("wr_flush_err", 0xF4): _pairing("wr_flush_err", "in NCCL logs"),
    ("wr_flush_err", 0xF5): _pairing("wr_flush_err", "where software may have stopped the QP"),
    ("wr_flush_err", 0xF9): _pairing("wr_flush_err", "with most flushes"),
    ("mw_bind_err", 0x78): replace(
        BY_STATUS["mw_bind_err"],
        meaning="A UMR request, the kernel's way to register memory, failed.",
        evidence="kernel commit messages; every dump seen was of a UMR request",
    ),
    ("rem_inv_req_err", 0x8A): _seen_with("rem_inv_req_err", "medium", f"a report and {_STUDY}"),
    ("rem_access_err", 0x88): _seen_with("rem_access_err", "high", f"many reports and {_STUDY}"),
    ("rem_op_err", 0x89): _pairing("rem_op_err", "in several reports", _BLOCKED_AT_PEER),
    ("retry_exc_err", 0x81): _seen_with(
        "retry_exc_err", "high", "Mellanox's explanation, relayed in a report, and many others"
    ),
    ("retry_exc_err", 0x83): _pairing("retry_exc_err", "once, on GPU-initiated RoCE"),
    ("rnr_retry_exc_err", 0x87): _seen_with("rnr_retry_exc_err", "medium", _STUDY),
    ("rem_abort_err", 0x93): Advice(
        "An on-demand-paging fault, which the library retries by itself.",
        "none",
        "high",
        "named in the source of rdma-core and UCX",
        checks=("Nothing, unless the application also failed.",),
    ),
    ("rem_abort_err", 0x99): _pairing("rem_abort_err", "in UCX, which calls it PSN and absorbs it"),
}


def advise(status: str, vendor_syndrome: int | None = None) -> Advice:
    """The advice for the pair where it is known, and otherwise for the status."""
    if vendor_syndrome is not None and (advice := BY_PAIR.get((status, vendor_syndrome))):
        return advice
    return BY_STATUS[status]


def first_step(status: str) -> str:
    """The meaning, owner and first check of an error of which only the status is known."""
    advice = BY_STATUS[status].fitted()
    return f"{advice.meaning} Owner: {advice.owner}. First check: {advice.checks[0]}"
