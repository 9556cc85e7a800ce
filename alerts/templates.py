"""The parts of annotations that several alerts share, as Go templates."""

import re

from mlx_exporter.catalogue.advice import first_step
from mlx_exporter.catalogue.status import STATUS_OF_COUNTER

NODE_DASHBOARD = (
    "/d/mlx-node?var-job={{ urlquery $labels.job }}&var-instance={{ urlquery $labels.instance }}"
)
FLEET_DASHBOARD = "/d/mlx-fleet"
ERRORS_DASHBOARD = "/d/mlx-cqe"

# Switches, cables and users choose names, and chat programs turn brackets and `//` into links.
# Stray brackets go first, since dropping one can bring two slashes together.
FILTER = r'| reReplaceAll `(\[\d+\])|[\[\]]` "$1" | reReplaceAll `[^\w .:/\[\]-]|//` "-"'

_FIRST_STEPS = "".join(
    f'{{{{ if eq .Labels.status "{status}" }}}} It counted {status}. {first_step(status)}{{{{ end }}}}'
    for status in sorted(set(STATUS_OF_COUNTER.values()))
)

_FIELDS = {
    "filter": FILTER,
    # A central source reads the logs of other hosts.
    "host": "{{ or $labels.origin_host $labels.instance }}",
    # After a reboot, a lost card's name can be another's.
    "device_or_address": '{{ or $labels.device (printf "The adapter at %s" $labels.pci_address) }}',
    "again": """
        {{- with printf "topk(1, mlx_link_fault_repeats{instance=%q,device=%q})" $labels.instance $labels.device | query }}
        {{- $n := . | first | value }} again ({{ if eq $n 2.0 }}second time{{ else }}{{ $n }} times now{{ end -}}
        , same {{ . | first | label "same" }}){{ end }}""",
    "doctor": "`mlx-exporter doctor --url {instance}`",
    # The device's switch port, cable and jobs, each after a comma. See `facts.py`.
    "facts": """
        {{- $at := printf "instance=%q,device=%q" (or $labels.origin_host $labels.instance) $labels.device }}
        {{- $old := printf "time() - mlx_port_neighbor_timestamp_seconds{%s} > 86400" $at | query }}
        {{- range printf "mlx:device_fact:info{%s}" $at | query | sortByLabel "order" }}, {{ .Labels.fact {filter} }}
        {{- if and $old (match "^1" .Labels.order) }} as last seen{{ end }}{{ end }}""",
    # The same for each device in `$devices`, which is a query.
    "facts_of_devices": """
        {{- $facts := printf "mlx:device_fact:info{instance=%q} and on (device) %s" $labels.instance $devices }}
        {{- $device := "" }}{{ range query $facts | sortByLabel "order" | sortByLabel "device" }}
        {{- if ne $device .Labels.device }}{{ $device = .Labels.device }}; {{ $device }}{{ end -}}
        , {{ .Labels.fact {filter} }}{{ end }}""",
    "switch_name": """{{ $name := $labels.switch_id }}
        {{- with printf "mlx:device_neighbor:info{job=%q,switch_id=%q}" $labels.job $name | query }}
        {{- $name = . | sortByLabel "switch_name" | first | label "switch_name" }}{{ end -}}
        {{ $name {filter} }}""",
    # These three take a query in `$links`. Templates can sort only by labels, so each job's time
    # becomes one, and the latest jobs come first.
    "jobs_of_links": """
        {{- $held := printf "max by (fact) (mlx:device_job:timestamp and on (instance, device) %s)" $links }}
        {{- $jobs := printf "count_values by (fact) ('order', 1e10 - %s)" $held | query }}
        {{- range $n, $job := $jobs | sortByLabel "fact" | sortByLabel "order" }}
        {{- if lt $n 3 }}, {{ $job.Labels.fact {filter} }}
        {{- if gt (len $jobs) 1 }} exposed{{ end }}{{ else if eq $n 3 }}, and more{{ end }}{{ end }}""",
    "hosts_of_links": """
        {{- range $n, $host := printf "group by (instance) (%s)" $links | query | sortByLabel "instance" }}
        {{- if lt $n 10 }} {{ $host | label "instance" }}{{ else if eq $n 10 }} and more{{ end }}{{ end }}""",
    # The hosts with this `job` label that receive pauses. See `pauses.py`.
    "victims": """
        {{- $links := printf "mlx:host_paused:info{job=%q}" $labels.job }}
        {{- if query $links }} Paused, and not to be drained:{hosts_of_links}.{{ end }}""",
    "pause_senders": """
        {{- $links := printf "mlx:finding:timestamp{job=%q,check='congestion'}" $labels.job }}
        {{- if query $links }} Sending pauses, with no stall:{hosts_of_links}.{{ end }}""",
    # A switch chooses its own id, so only plain characters of it reach a shell. A rail has no
    # id, and vmalert 1.79 fails the alert if a missing label is piped to a function.
    "clear_outage": r"""{{- $id := or $labels.switch_id "" | reReplaceAll `[^\w.:-]` "_" }} `clush -w
        {{- range $n, $host := printf "group by (instance) (%s)" $links | query | sortByLabel "instance" }}
        {{- if $n }},{{ else }} {{ end }}{{ $host | label "instance" | reReplaceAll `:\d+$` "" }}{{ end }}
        sudo mlx-exporter repaired --outage {{ if $id }}--switch={{ $id }}{{ else }}{device}{{ end }}`""",
    # The statuses that a port's own counters tell.
    "counted": """printf "mlx_port_failed_completion_timestamp_seconds{instance=%q,device=%q,port=%q,status!='unknown'}"
        $labels.instance $labels.device $labels.port | query | sortByLabel "status" """,
    "counted_statuses": "{{ range {counted} }}, {{ .Labels.status }}{{ end }}",
    "first_steps": "{{ range {counted} }}" + _FIRST_STEPS + "{{ end }}",
    "probable_device": """
        {{- if and (eq $labels.device "unknown") (not $labels.origin_host) }}
        {{- range printf "mlx:cqe_probable_device:info{instance=%q,status=%q}" $labels.instance $labels.status
        | query }}, probably {{ .Labels.device }}{{ end }}{{ end }}""",
    # Figures for the catalogue's alerts. The collectors that export them can be switched off.
    "drops": """{{ with printf "max(mlx_link_over_threshold{check='link_flapping',instance=%q,device=%q})"
        $labels.instance $labels.device | query }}{{ . | first | value }} times{{ else }}repeatedly{{ end }}""",
    "reads": """{{ with printf "mlx_temperature_celsius{instance=%q,device=%q,sensor=%q}" $labels.instance
        $labels.device $labels.sensor | query }}reads {{ . | first | value }} °C,{{ else }}is{{ end }}""",
    "lanes": """
        {{- $at := printf "{instance=%q,device=%q}" $labels.instance $labels.device }}
        {{- $low := printf "mlx_cable_lane_power_dbm%s < ignoring (lane) group_left () mlx_cable_power_min_dbm%s" $at $at }}
        {{- $high := printf "mlx_cable_lane_power_dbm%s > ignoring (lane) group_left () mlx_cable_power_max_dbm%s" $at $at }}
        {{- range printf "%s or %s" $low $high | query | sortByLabel "lane" | sortByLabel "direction" -}}
        , {{ .Labels.direction }} lane {{ .Labels.lane }} at {{ printf "%.1f" .Value }} dBm{{ end }}""",
}


def expand(text: str) -> str:
    """Replaces each `{field}` with its entry in `_FIELDS`, or else with the label of that name."""

    def template(field: re.Match[str]) -> str:
        name = field[1]
        return expand(_FIELDS[name]) if name in _FIELDS else f"{{{{ $labels.{name} }}}}"

    return re.sub(r"\{(\w+)\}", template, text)


def site(label: str) -> str:
    """An address from `rules/site.yml`."""
    return f'{{{{ with query "mlx:site:info" }}}}{{{{ . | first | label "{label}" }}}}{{{{ end }}}}'
