"""The lean profile: the series that the shipped rules and panels read, and a few extras.

A test checks these lists against the rules and dashboards. A series that a release has exported
stays in the profile, because sites' own queries may read it.
"""

from collections.abc import Callable
from functools import lru_cache

from prometheus_client.core import Metric, Sample

from mlx_exporter.health.counters import JUDGED_FILES
from mlx_exporter.host.values import CEILINGS
from mlx_exporter.jobs.queue_pairs import FATAL_COUNTERS
from mlx_exporter.metrics.counter_names import port_counter, port_hw_counter

# Queries read these, so every sample is kept.
WHOLE = frozenset(
    """
    mlx_cqe_errors_total mlx_cqe_last_error_timestamp_seconds
    mlx_cqe_peer_last_error_timestamp_seconds mlx_nic_last_event_timestamp_seconds
    mlx_setup_last_failure_timestamp_seconds mlx_log_source_up mlx_log_read_bytes_total
    mlx_state_save_success mlx_host_name_info

    mlx_devices mlx_device_info mlx_port_info mlx_host_address_info mlx_port_state_id
    mlx_port_physical_state_id mlx_port_rate_bytes_per_second mlx_link_over_threshold
    mlx_finding_since_timestamp_seconds mlx_link_recent_drops mlx_host_booting
    mlx_link_drop_timestamp_seconds mlx_link_remembered_drops
    mlx_link_fault_repeats mlx_maintenance_end_timestamp_seconds
    mlx_port_failed_completion_timestamp_seconds mlx_job_last_error_timestamp_seconds
    mlx_host_setting_info mlx_host_adapters

    mlx_port_link_downed_total mlx_port_link_error_recovery_total mlx_port_symbol_error_total
    mlx_port_rcv_errors_total mlx_port_rcv_bytes_total
    mlx_port_xmit_bytes_total mlx_port_xmit_wait_total

    mlx_hw_local_ack_timeout_err_total mlx_hw_packet_seq_err_total mlx_hw_rnr_nak_retry_err_total
    mlx_hw_np_cnp_sent_total mlx_hw_rp_cnp_handled_total mlx_hw_req_cqe_error_total
    mlx_hw_req_cqe_flush_error_total mlx_hw_resp_cqe_error_total mlx_hw_resp_cqe_flush_error_total

    mlx_eth_rx_pause_duration_seconds_total mlx_eth_tx_pause_duration_seconds_total
    mlx_eth_rx_pcs_symbol_err_phy_total mlx_eth_rx_crc_errors_phy_total

    mlx_pcie_link_transfers_per_second mlx_pcie_link_lanes mlx_pcie_link_max_transfers_per_second
    mlx_pcie_link_max_lanes mlx_pcie_path_bytes_per_second mlx_pcie_needed_bytes_per_second
    mlx_pcie_errors_total mlx_temperature_celsius mlx_temperature_critical_celsius

    mlx_survey_problem mlx_survey_timestamp_seconds mlx_port_neighbor_info
    mlx_port_neighbor_timestamp_seconds mlx_cable_info mlx_link_effective_errors_total
    mlx_link_effective_bit_error_ratio mlx_link_raw_bit_error_ratio mlx_cable_lane_power_dbm
    mlx_cable_power_min_dbm mlx_cable_power_max_dbm

    mlx_job_info mlx_job_end_timestamp_seconds mlx_job_lookup_problem mlx_queue_pairs_in_error

    mlx_perftest_info mlx_perftest_success mlx_perftest_failure_info mlx_perftest_interval_seconds
    mlx_perftest_last_attempt_timestamp_seconds mlx_perftest_last_run_timestamp_seconds
    mlx_perftest_bandwidth_bytes_per_second mlx_perftest_latency_median_seconds
    mlx_perftest_latency_p99_seconds mlx_perftest_line_rate_ratio mlx_perftest_within_limits

    mlx_config_last_reload_successful mlx_scrape_collector_success
    mlx_scrape_collector_duration_seconds mlx_exporter_build_info
    process_cpu_seconds_total process_resident_memory_bytes
    """.split()
)
# No shipped query reads these. They are kept for sites' own queries.
EXTRA = frozenset(
    """
    mlx_health_status mlx_finding_info mlx_expected_active_ports mlx_found_active_ports
    mlx_nic_events_total mlx_setup_failures_total

    mlx_port_xmit_discards_total mlx_hw_req_transport_retries_exceeded_total
    mlx_eth_link_down_events_phy_total

    process_start_time_seconds process_open_fds process_max_fds
    """.split()
)
# These flags are kept only while they have the value that means trouble.
ONLY_AT = {
    "mlx_adapter_supported": 0,
    "mlx_device_responsive": 0,
    "mlx_netdev_up": 0,
    "mlx_survey_tool_success": 0,
    "mlx_log_source_problem": 1,
    "mlx_port_saturated": 1,
}
# Of these counters, the label values that queries select are kept. Their zeros are kept too,
# because increase() would otherwise miss the first growth.
ONLY_WHERE: dict[str, tuple[str, Callable[[str], bool]]] = {
    "mlx_cqe_errors_by_status_total": ("status", lambda status: status != "wr_flush_err"),
    "mlx_log_dropped_total": (
        "reason",
        lambda reason: reason in ("overwritten", "too_many_files", "unreadable_archive"),
    ),
}

_UNFILTERED = WHOLE | EXTRA
_JUDGED_FILES = frozenset((*CEILINGS, *JUDGED_FILES, *FATAL_COUNTERS))


def samples_of(family: Metric) -> list[Sample]:
    name = family.samples[0].name if family.samples else ""
    if name in ONLY_AT:
        return [sample for sample in family.samples if sample.value == ONLY_AT[name]]
    if name in ONLY_WHERE:
        label, is_kept = ONLY_WHERE[name]
        return [sample for sample in family.samples if is_kept(sample.labels[label])]
    return family.samples if name in _UNFILTERED else []


@lru_cache(maxsize=1024)
def needs_file(file: str) -> bool:
    """Whether a port's counter is exported or judged. The others need not be read."""
    names = port_counter(file).name, port_hw_counter(file).name
    return file in _JUDGED_FILES or not _UNFILTERED.isdisjoint(names)
