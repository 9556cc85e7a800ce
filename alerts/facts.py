"""The switch port, cable and jobs that end an alert's summary.

They are looked up only for devices in trouble, which keeps the rules cheap on a large fleet.
They are never labels of an alert, so an alert does not restart when a job comes or goes.
"""

from alerts.findings import CARRIED
from alerts.model import Record
from mlx_exporter.catalogue.naming import MANAGED_SWITCH, UNMANAGED_SWITCH

RECORDS = [
    Record(
        "mlx:symptom:timestamp",
        comment="""
            When each finding of a device began, and when a scrape last showed a recent drop.
        """,
        expr=f"""
            min by (job, instance, device, check) ({CARRIED}{{device!=""}} or timestamp(mlx_link_recent_drops))
        """,
    ),
    Record(
        "mlx:device_watched:info",
        comment="The devices whose facts an alert may need.",
        expr="""
            group by (job, instance, device) (
              mlx:symptom:timestamp or mlx:device_trouble:info or mlx:rail_member:info
            )
        """,
    ),
    Record(
        "mlx:trouble_began:timestamp",
        comment="""
            The time of the first symptom that began in the last ten minutes, or else of the latest.
            A warning that has stood for days therefore does not date a new fault.
        """,
        expr="""
            min by (job, instance, device) (min_over_time(mlx:symptom:timestamp[10m]) > time() - 600)
            or max by (job, instance, device) (mlx:symptom:timestamp)
            or mlx:device_watched:info * time()
        """,
    ),
    Record(
        "mlx:device_neighbor:info",
        comment="""
            Gives each switch the name that people use. Here and below, the range of three minutes
            outlasts a restart of the exporter, and still sees a device that has just vanished.
        """,
        expr=f"""
            group by (job, instance, device, port, netdev, switch_id, switch_name, switch_port) (
              label_replace(
                last_over_time(mlx_port_neighbor_info{{switch=~"|.*{UNMANAGED_SWITCH}.*"}}[3m])
                  and on (job, instance, device) mlx:device_watched:info,
                "switch_name", "$1", "switch_id", "(.+)"
              )
              or
              label_replace(
                last_over_time(mlx_port_neighbor_info{{switch!~"|.*{UNMANAGED_SWITCH}.*"}}[3m])
                  and on (job, instance, device) mlx:device_watched:info,
                "switch_name", "$1$2$3", "switch", "{MANAGED_SWITCH}|(.+)"
              )
            )
        """,
    ),
    Record(
        "mlx:link_fact:info",
        comment="The switch port and the cable, each as a phrase in the label `fact`.",
        expr="""
            group by (job, instance, device, port, netdev, fact, order) (
              label_replace(
                label_join(mlx:device_neighbor:info, "fact", " port ", "switch_name", "switch_port"),
                "order", "1", "", ""
              )
              or
              label_replace(
                label_replace(
                  last_over_time(mlx_cable_info{serial_number!=""}[3m])
                    and on (job, instance, device) mlx:device_watched:info,
                  "fact", "cable $1", "serial_number", "(.+)"
                ),
                "order", "2", "", ""
              )
            )
        """,
    ),
    Record(
        "mlx:job_held:timestamp",
        comment="When each job last held the device. For a running job, that is now.",
        expr="""
            mlx_job_end_timestamp_seconds and on (job, instance, device) mlx:device_watched:info
            or (mlx_job_info and on (job, instance, device) mlx:device_watched:info) * time()
        """,
    ),
    Record(
        "mlx:device_job:timestamp",
        comment="""
            The same, without the jobs that let go before the trouble began. The 90 s allow for
            polls and scrapes. Slurm inside a pod goes by its job. A namespace without a pod is the
            scrape target's own.
        """,
        expr="""
            max by (job, instance, device, hpc_job, fact) (
              label_replace(
                last_over_time(mlx:job_held:timestamp{hpc_job!=""}[3m]), "fact", "job $1", "hpc_job", "(.+)"
              )
              or
              label_replace(
                label_join(
                  last_over_time(mlx:job_held:timestamp{hpc_job="", pod!=""}[3m]), "fact", "/", "namespace", "pod"
                ),
                "fact", "pod $1", "fact", "/?(.+)"
              )
            )
            >= on (job, instance, device) group_left () (mlx:trouble_began:timestamp - 90)
            and on (job, instance, device) mlx:device_watched:info
        """,
        labels={"order": "3"},
    ),
    Record(
        "mlx:device_fact:info",
        comment="""
            All the phrases of a device. They hold untrusted text, which each template must filter. A
            device with several links says which one is meant. The rule reads itself, for two states:
            - The device is present: its phrases are made anew in each round.
            - It has vanished or hangs, and has no series left to make them from: it keeps its last
            phrases until that finding ends.
        """,
        expr=f"""
            group by (job, instance, device, fact, order) (
              label_join(
                label_join(mlx:link_fact:info{{netdev!=""}}, "fact", " via ", "fact", "netdev")
                or ignoring (fact) label_join(
                  mlx:link_fact:info and on (job, instance, device) mlx_port_state_id{{port="2"}},
                  "fact", " via port ", "fact", "port"
                )
                or ignoring (fact) mlx:link_fact:info
                or mlx:device_job:timestamp and on (job, instance, device)
                  count by (job, instance, device) (mlx:device_job:timestamp) == 1
                or on (job, instance, device, order) label_replace(
                  topk by (job, instance, device) (3, mlx:device_job:timestamp), "fact", "$1 exposed", "fact", "(.+)"
                )
                or label_replace(
                  label_replace(
                    count by (job, instance, device) (mlx:device_job:timestamp) > 3, "fact", "and more", "", ""
                  ),
                  "order", "4", "", ""
                ),
                "order", " ", "order", "fact"
              )
            )
            or on (job, instance, device) (
              mlx:device_fact:info
              and on (job, instance, device) {CARRIED}{{check=~"adapter_vanished|unresponsive_device"}}
            )
        """,
    ),
]
