"""The rules of traffic.yml."""

from alerts.model import AlertRule, Group, Record

GROUP = Group(
    "traffic",
    """
    Links that are up and carry traffic badly: lossy, paused, slow or not configured.
    """,
    [
        Record(
            "mlx:discards_full:info",
            expr="""
                group without (counter) (mlx:counter_saturated:info{counter="port_xmit_discards"})
            """,
        ),
        Record(
            "mlx:discards:increase5m",
            comment="""
                The counter has 16 bits, so heavy loss fills it in a minute or less. If it filled
                at a tenth of the threshold's pace, the loss is taken to last until it is reset.
            """,
            expr="""
                increase(mlx_port_xmit_discards_total[5m]) > 3000
                or (last_over_time(mlx:discards:increase5m[1h]) and mlx:discards_full:info)
            """,
        ),
        AlertRule(
            "MlxPacketLoss",
            "warning",
            "fabric",
            when="Steady discards, acknowledgement timeouts or slow restarts",
            expr="""
                (
                  max without (check) (mlx:link_over_threshold:increase{check="packet_loss"})
                  or (
                    (
                      label_replace(
                        mlx:discards:increase5m > 30000
                        or (mlx:discards:increase5m and mlx:discards_full:info),
                        "counter", "port_xmit_discards", "", "")
                      or
                      label_replace(increase(mlx_hw_local_ack_timeout_err_total[5m]) > 300,
                        "counter", "hw_local_ack_timeout_err", "", "")
                      or
                      label_replace(increase(mlx_hw_roce_slow_restart_total[5m]) > 3000,
                        "counter", "hw_roce_slow_restart", "", "")
                    )
                    unless on (job, instance) mlx:exporter_judges:info
                  )
                )
                unless on (job, instance, device) mlx:rail_member:info
            """,
            wait="5m",
            summary="{device} on {instance} loses packets{facts}",
            description="""
                {counter} shows steady discards or retransmissions. Watch it: `rdma statistic show
                link {device}/{port}`.
            """,
        ),
        Record(
            "mlx:pause:ratio5m",
            comment="ethtool is polled once a minute, so a shorter range would be ragged.",
            expr="""
                label_replace(rate(mlx_eth_rx_pause_duration_seconds_total[5m]) > 0.05, "direction", "rx", "", "")
                or
                label_replace(rate(mlx_eth_tx_pause_duration_seconds_total[5m]) > 0.05, "direction", "tx", "", "")
            """,
        ),
        AlertRule(
            "MlxCongestion",
            "warning",
            "fabric",
            when="A priority has been paused over 5% of the time for ten minutes",
            expr="mlx:pause:ratio5m",
            wait="10m",
            summary="{netdev} on {instance} is often paused{facts}",
            description="""
                Priority {priority} is paused over 5% of the time ({direction}: rx is by the
                network, tx by this host). Run `ethtool -S {netdev} | grep pause`.
            """,
        ),
        AlertRule(
            "MlxPauseStorm",
            "critical",
            "fabric",
            when="""
                A priority is paused over half of the time, or the adapter's storm protection
                tripped
            """,
            expr="""
                group without (check, counter, direction, priority) (
                  mlx:link_over_threshold:increase{check="pause_storm"}
                  or (
                    (mlx:pause:ratio5m > 0.5 or increase(mlx_eth_tx_pause_storm_error_events_total[10m]) > 0)
                    unless on (job, instance) mlx:exporter_judges:info
                  )
                )
            """,
            wait="2m",
            summary="PFC pause storm on {netdev} ({device}) of {instance}{facts}",
            description="""
                Traffic is paused over half of the time, or the adapter gave up pausing the
                network. See who pauses whom: `ethtool -S {netdev} | grep pause`.
            """,
        ),
        AlertRule(
            "MlxLinkSlow",
            "warning",
            "fabric",
            when="""
                A port runs below `expect`, below similar ports on the host, or on one InfiniBand
                lane
            """,
            expr='mlx_finding_info{check="slow_link", level!="info"}',
            wait="10m",
            summary="The link of {device} on {instance} is slower than it should be{facts}",
            description="""
                It runs below the configured rate, below its like on this host, or on one lane.
                Run {doctor}.
            """,
        ),
        AlertRule(
            "MlxPortUnusable",
            "warning",
            "fabric",
            when="A link is up, and has no subnet manager or no routable RoCE v2 GID",
            expr="""
                mlx_finding_info{check=~"no_subnet_manager|no_routable_gid", level!="info"}
                unless on (job, instance, device) mlx:rail_member:info
            """,
            wait="15m",
            summary="{device} on {instance} has a link and is not configured{facts}",
            description="""
                The port lacks a subnet manager or a routable GID ({check}). Run {doctor}.
            """,
        ),
    ],
)
