"""Faults that do not decide the verdict are still in the report."""

import json

import pytest

from mlx_exporter.catalogue.events import EVENTS
from tests.postmortem.logs import (
    DAY,
    cancelled,
    gist,
    kernel,
    port_event,
    started,
    timed_out,
    verdict_on,
    watchdog,
    xid,
)

JOB = started(1, 2, 3, 4)
ACCUSED = [*JOB, timed_out(1, 2), timed_out(3, 2)]
NO_FAULT = "has no fault of its own on record"
CARD = "mlx5_core 0000:5e:00.0"
TIMEOUT = f"{CARD}: wait_func:1137:(pid 9): CREATE_QP(0x500) timeout. Will cause a leak"
DMAR = "DMAR: [DMA Read NO_PASID] Request device [5e:00.0] fault addr 0x7f000 [fault reason 0x06]"
# Events that have no message of the driver's own are in the words of a kernel user of verbs.
LINES = {
    "firmware_error": f"{CARD}: print_health_info:429:(pid 0): synd 0x1: firmware internal error",
    "firmware_stalled": f"{CARD}: poll_health:819:(pid 0): device's health compromised",
    "device_fatal": f"{CARD}: poll_health:800:(pid 0): Fatal error 1 detected",
    "device_reset": "mlx4_core 0000:5e:00.0: device is going to be reset",
    "recovery_failed": f"{CARD}: health recovery failed",
    "probe_failed": f"{CARD}: probe_one:1987:(pid 8): mlx5_init_one failed with error code -22",
    "command_timeout": TIMEOUT,
    "tx_timeout": f"{CARD} eth3: TX timeout detected",
    "rx_timeout": f"{CARD} eth3: RX timeout on channel: 2",
    "high_temperature": f"{CARD}: High temperature on sensors with bit set 0 1",
    "pcie_power": f"{CARD}: Detected insufficient power on the PCIe slot (27W).",
    "pcie_error": f"{CARD}: PCIe Bus Error: severity=Uncorrected (Fatal), type=Transaction Layer",
    "iommu_fault": DMAR,
    "port_down": f"{CARD} mlx5_3: Port: 1 Link DOWN",
    "cable_unplugged": f"{CARD}: Port module event: module 0, Cable unplugged",
    "cable_error": f"{CARD}: Port module event[error]: module 0, Cable error, Bad or shorted cable",
    "cq_error": f"{CARD}: CQ error on CQN 0x4a1, syndrome 0x1",
    "port_error": "Async event on mlx5_3: port error",
    "path_migration_error": "Async event on mlx5_3: path migration error",
    "qp_error": "Async event on mlx5_3: QP fatal error",
    "qp_access_error": "Async event on mlx5_3: QP access error",
    "qp_request_error": "Async event on mlx5_3: QP request error",
    "srq_error": "Async event on mlx5_3: SRQ error",
    "wq_error": "Async event on mlx5_3: WQ fatal",
}
CHECKED = [name for name, event in EVENTS.items() if event.check]
WARNINGS = [name for name, event in EVENTS.items() if event.weight == "warning"]


def report(verdict):
    return json.dumps(verdict.as_json())


@pytest.mark.parametrize("name", CHECKED)
def test_an_event_with_a_check_is_mentioned_whenever_the_suspect_logged_it(name):
    line = LINES[name]

    for logged in (kernel(line), kernel(line, 60), kernel(line, -DAY), f"[81234.000001] {line}"):
        text = report(verdict_on(ACCUSED, n2=[logged]))

        assert name.replace("_", " ") in text
        assert NO_FAULT not in text


def test_only_a_suspect_with_a_clean_log_is_said_to_have_no_fault():
    at_boot = [kernel("Linux version 5.15.0", -DAY), kernel(LINES["cable_unplugged"], 9 - DAY)]

    assert NO_FAULT in verdict_on(ACCUSED, n1=[kernel(TIMEOUT)], n2=at_boot).headline


def test_a_warning_never_changes_who_is_named():
    log = [kernel(LINES[name]) for name in WARNINGS]

    assert gist(verdict_on(ACCUSED, n2=log)) == "suspect n2"
    assert gist(verdict_on(ACCUSED, n1=log)) == "suspect n2"
    assert gist(verdict_on([*JOB, watchdog(0)], n2=log)) == "unsure"
    assert gist(verdict_on([*JOB, port_event(2, "QP fatal error")], n2=log)) == "none"


def test_each_kind_of_event_is_mentioned_once_beside_the_cause():
    log = [kernel(DMAR, -DAY), kernel(TIMEOUT, -5), kernel(TIMEOUT, -4), kernel(xid(79))]

    verdict = verdict_on(ACCUSED, n2=log)

    assert gist(verdict) == "drain n2"
    assert verdict.notes == [
        "n2 also logged: iommu fault on 0000:5e:00.0 (from long before the failure, n2.dmesg:1); "
        "command timeout on 0000:5e:00.0 (at the time of the failure, n2.dmesg:3)."
    ]


def test_an_event_during_an_earlier_attempt_is_mentioned():
    earlier = [*JOB, watchdog(0, -400), cancelled("JOB REQUEUE", -300)]

    assert "command timeout" in report(verdict_on(earlier + ACCUSED, n2=[kernel(TIMEOUT, -500)]))


def test_a_warning_at_the_time_of_the_failure_is_mentioned_if_nobody_is_named():
    assert "n2: command timeout" in report(verdict_on([*JOB, watchdog(0)], n2=[kernel(TIMEOUT)]))


@pytest.mark.parametrize("fault", [LINES["firmware_stalled"], LINES["port_down"], TIMEOUT, xid(94)])
def test_a_host_with_a_fault_of_its_own_is_no_victim(fault):
    job = [*ACCUSED, "srun: error: Node failure on n2"]

    verdict = verdict_on(job, n1=[kernel(fault)])

    assert verdict_on(job).victims == ["n1", "n3"]
    assert (gist(verdict), verdict.victims) == ("drain n2", ["n3"])


def test_a_victims_failed_queue_pair_is_no_fault_of_its_host():
    assert verdict_on([*ACCUSED, port_event(1, "QP fatal error", time=31)]).victims == ["n1", "n3"]
