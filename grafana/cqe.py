"""The CQE dashboard: failed completions by cause, device and host, and who is blamed."""

from grafana_foundation_sdk.models.dashboard import Dashboard

from grafana import health, shared
from grafana.columns import HOST, LAST_SEEN, NARROW_DEVICE, ROLE, STATUS, Column, host_columns
from grafana.layout import CQE, Panel, build_dashboard
from grafana.panels import listing, number
from grafana.queries import LOG_SOURCES, NO_FLUSH, growth, last_errors, logged, or_zero
from grafana.roles import BLAMES, hosts_with_role
from mlx_exporter.catalogue.status import FLUSH

_COUNTED = "clamp_min({}, 0)".format(
    " + ".join(
        f"{growth(f'mlx_hw_{side}_cqe_error_total')} - "
        f"{growth(f'mlx_hw_{side}_cqe_flush_error_total')}"
        for side in ("req", "resp")
    )
)


def cqe_dashboard() -> Dashboard:
    return build_dashboard(
        CQE,
        "Failed RDMA completions: what failed, whose problem it is, and which peer is blamed.",
        {
            "In the time range": _headlines(),
            "What failed, and who is blamed?": _causes(),
            "Logs beside hardware": _comparison(),
            "Details": [
                shared.latest_errors(with_host=True),
                shared.setup_failures(with_host=True),
                shared.nic_events(with_host=True, width=12),
                shared.log_problems(with_host=True, width=12),
            ],
        },
    )


def _headlines() -> list[Panel]:
    flushes = logged(f'status="{FLUSH.name}"')
    return [
        shared.logged_errors(5),
        number(
            "Counted by adapters",
            "Failed completions that the hardware counted in the time range, or since a reboot in "
            "it, without flushes. They overlap with the logged ones: do not add the two.",
            f"sum({_COUNTED})",
            absent="No counters",
            width=5,
        ),
        shared.hosts_with_errors(5),
        number(
            "Logged flushes",
            "Work cancelled with wr_flush_err (5) after another error or at teardown. Never the "
            "cause.",
            or_zero(f"sum({flushes})", LOG_SOURCES),
            alarm=None,
            absent="No logs",
            width=5,
        ),
        shared.blind_hosts(4),
    ]


def _causes() -> list[Panel]:
    by = "status, syndrome, owner"
    reporters = f"group by ({by}, instance, origin_host) ({last_errors(NO_FLUSH)})"
    accusers = f"count by (peer) ({BLAMES})"
    return [
        health.suspects(8),
        health.victims(16).height(8),
        listing(
            "By cause",
            "Errors logged in the time range, without flushes, and the team that should look "
            "first.",
            {"status": STATUS, "syndrome": Column("Syndrome"), "owner": Column("Likely owner")},
            {
                f"sum by ({by}) ({logged(NO_FLUSH)})": Column("Errors", "locale", 80),
                f"count by ({by}) ({reporters})": Column("Hosts", "locale", 70),
                f"max by ({by}) ({last_errors(NO_FLUSH)}) * 1000": LAST_SEEN,
            },
            sort="Errors",
            width=10,
        ),
        shared.blamed_hosts(9),
        listing(
            "Addresses blamed, last hour",
            "The 20 most named peers as the logs spell them, including those that run no exporter.",
            {"peer": Column("Address")},
            {f"topk(20, {accusers})": Column("Accusers", "locale", 90)},
            sort="Accusers",
            width=5,
        ),
    ]


def _comparison() -> list[Panel]:
    counted = f"(sum by (instance, device) ({_COUNTED}) > 0)"
    return [
        shared.errors_by_status(12),
        shared.errors_by_adapters(12),
        shared.most_errors(
            "Devices with most errors in logs",
            "Some programs do not name the device. One that stands out points at its link.",
            host_columns(with_host=True) | {"device": NARROW_DEVICE},
            12,
        ),
        listing(
            "Devices with most errors in hardware",
            "The top 20 of each role in the time range, without flushes. The role is the host's, "
            "and only the rules give it. A host that is only in this list runs a program whose log "
            "is not followed.",
            {"instance": HOST, "device": NARROW_DEVICE, "role": ROLE},
            {f"topk by (role) (20, {hosts_with_role(counted)})": Column("Errors", "locale", 80)},
            first_by="role",
            sort="Errors",
        ),
    ]
