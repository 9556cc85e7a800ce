"""The name and help text of each counter file's metric.

Drivers name their own files, so any name must work. The meanings of the known files are from
Linux's `sysfs-class-infiniband` ABI and the mlx4, mlx5 and rxe drivers. The requester is the side
that posted an operation, and the responder the side that received it.
"""

import re
from dataclasses import dataclass
from functools import lru_cache

from mlx_exporter.metrics.families import printable

_MLX4_STATUSES = {
    "lle": "local length errors",
    "lqpoe": "local QP operation errors",
    "lpe": "local protection errors",
    "wrfe": "flushed requests",
    "mwbe": "memory window bind errors",
    "bre": "bad responses",
    "rire": "remote invalid request errors",
    "rae": "remote access errors",
    "roe": "remote operation errors",
    "tree": "requests that ran out of transport retries",
    "rree": "requests that ran out of receiver-not-ready retries",
    "rnr": "receiver-not-ready NAKs",
    "oos": "packets out of sequence",
    "dup": "duplicate requests",
    "to": "acknowledgement timeouts",
    "udsdprd": "dropped datagrams",
}

HELP = {
    "symbol_error": "Small errors on the link's physical lanes.",
    "link_error_recovery": "Times the link retrained and stayed up.",
    "link_downed": "Times the link went down.",
    "port_rcv_errors": "Damaged packets received.",
    "port_rcv_remote_physical_errors": "Packets that an earlier hop marked as bad.",
    "port_rcv_switch_relay_errors": "Packets that could not be forwarded.",
    "port_xmit_discards": "Packets not sent because the port was down or congested.",
    "port_xmit_constraint_errors": "Outgoing packets refused by partition or filter checks.",
    "port_rcv_constraint_errors": "Incoming packets refused by partition or filter checks.",
    "local_link_integrity_errors": "Times physical errors passed their threshold.",
    "excessive_buffer_overrun_errors": "Sustained overruns of the receive buffer.",
    "VL15_dropped": "Management packets dropped.",
    "port_xmit_wait": "Ticks, of unknown length, with data queued and none sent: the fabric held "
    "this port back. It stops at 32 bits, and while mlx_port_saturated says so, a rate of 0 means "
    "unknown.",
    "port_xmit_data": "Bytes sent. On mlx5, RDMA traffic only.",
    "port_rcv_data": "Bytes received. On mlx5, RDMA traffic only.",
    "port_xmit_packets": "Packets sent.",
    "port_rcv_packets": "Packets received.",
    "unicast_xmit_packets": "Unicast packets sent.",
    "unicast_rcv_packets": "Unicast packets received.",
    "multicast_xmit_packets": "Multicast packets sent.",
    "multicast_rcv_packets": "Multicast packets received.",
    # mlx5
    "rx_write_requests": "RDMA writes received.",
    "rx_read_requests": "RDMA reads received.",
    "rx_atomic_requests": "Atomic operations received.",
    "rx_dct_connect": "DC connection requests received.",
    "out_of_buffer": "Packets dropped because no receive was posted.",
    "out_of_sequence": "Packets received out of order.",
    "duplicate_request": "Requests received a second time.",
    "rnr_nak_retry_err": "Receiver-not-ready NAKs received. These are retried.",
    "packet_seq_err": "Sequence NAKs received. These are retried.",
    "implied_nak_seq_err": "Responses that skipped ahead, which implies loss.",
    "local_ack_timeout_err": "Acknowledgement timeouts. These are retried.",
    "req_cqe_error": "Failed completions as requester. Seems to include flushes, and can exceed "
    "them slightly with no failure.",
    "resp_cqe_error": "Failed completions as responder. Seems to include flushes, and can exceed "
    "them slightly with no failure.",
    "req_cqe_flush_error": "Flushed completions as requester. Normal at teardown.",
    "resp_cqe_flush_error": "Flushed completions as responder. Normal at teardown.",
    "req_remote_invalid_request": "Requests that a peer rejected as invalid (status 9).",
    "req_remote_access_errors": "Requests whose key, range or rights a peer refused (status 10).",
    "resp_remote_access_errors": "Peers' requests whose key, range or rights were refused here.",
    "resp_local_length_error": "Incoming messages that did not fit their buffer (status 1).",
    "req_transport_retries_exceeded": "Requests that ran out of transport retries (status 12).",
    "req_rnr_retries_exceeded": "Requests that ran out of receiver-not-ready retries (status 13).",
    "roce_adp_retrans": "Adaptive retransmissions.",
    "roce_adp_retrans_to": "Adaptive retransmissions that timed out.",
    "roce_slow_restart": "Uses of slow restart.",
    "roce_slow_restart_cnps": "Congestion notices made by slow restart.",
    "roce_slow_restart_trans": "Entries into slow restart.",
    "np_ecn_marked_roce_packets": "Packets received with a congestion mark.",
    "np_cnp_sent": "Congestion notices sent as receiver.",
    "rp_cnp_handled": "Congestion notices that slowed this sender.",
    "rp_cnp_ignored": "Congestion notices ignored, because congestion control is off.",
    "rx_icrc_encapsulated": "RoCE packets with a bad end-to-end CRC.",
    # mlx4
    "num_cqovf": "Completion queue overflows.",
    **{f"sq_num_{code}": f"As requester: {what}." for code, what in _MLX4_STATUSES.items()},
    **{f"rq_num_{code}": f"As responder: {what}." for code, what in _MLX4_STATUSES.items()},
    # Soft-RoCE
    "sent_pkts": "Packets sent.",
    "rcvd_pkts": "Packets received.",
    "retry_exceeded_err": "Requests that ran out of transport retries (status 12).",
    "retry_rnr_exceeded_err": "Requests that ran out of receiver-not-ready retries (status 13).",
}

# Between the words of ip4InOctets or RxECNMarked, but not before the plural of InCNPs.
_WORD_BREAK = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z](?!s(?![a-z]))[a-z])")

# Words that promtool takes for a metric type, or for a unit that is short or not a base unit.
_SCALES = "pico|nano|micro|milli|centi|deci|deca|hecto|kilo|kibi|mega|mibi|giga|gibi|tera|tebi|peta"
_BASE_UNITS = "amperes|bytes|celsius|grams|joules|kelvin|meters|metres|seconds|volts"
_OTHER_UNITS = (
    "minutes|hours|days|weeks|kelvins|fahrenheit|rankine|inches|yards|miles|bits|calories"
    "|pounds|ounces"
)
_RESERVED_WORD = re.compile(
    "counter|gauge|histogram|summary|[mun]?s|sec|[kmgtp]?b|[mhd]"
    f"|(?:{_SCALES})(?:{_BASE_UNITS})|(?:{_SCALES})?(?:{_OTHER_UNITS})"
)


@dataclass(frozen=True, slots=True)
class CounterMetric:
    name: str  # With `_total`.
    help: str
    scale: int = 1


# The data counters tick once per four bytes, whatever the link's width.
_DATA = {"port_rcv_data": "mlx_port_rcv_bytes_total", "port_xmit_data": "mlx_port_xmit_bytes_total"}


@lru_cache(maxsize=1024)
def port_counter(file: str) -> CounterMetric:
    help_text = _help("port", "counters", file)
    if file in _DATA:
        return CounterMetric(_DATA[file], help_text, scale=4)
    return CounterMetric(_name("mlx_port", file.removeprefix("port_")), help_text)


@lru_cache(maxsize=1024)
def port_hw_counter(file: str) -> CounterMetric:
    return CounterMetric(_name("mlx_hw", file), _help("port", "hw_counters", file))


@lru_cache(maxsize=1024)
def device_hw_counter(file: str) -> CounterMetric:
    return CounterMetric(_name("mlx_device_hw", file), _help("device", "hw_counters", file))


def _name(prefix: str, file: str) -> str:
    name = prefix
    for word in re.findall("[a-z0-9]+", _WORD_BREAK.sub("_", file).lower()):
        # Joining a reserved word to the word before it satisfies promtool, and a search still finds
        # it.
        name += word if _RESERVED_WORD.fullmatch(word) else f"_{word}"
    return name.removesuffix("_total") + "_total"


def _help(level: str, folder: str, file: str) -> str:
    meaning = HELP.get(file, "A counter of the driver's own.")
    return f"{meaning} From the {level}'s {folder}/{printable(file)}."
