"""What each key of the configuration means, for the manual's tables.

The keys and their defaults are the schema's, in `mlx_exporter/config/`. These words stand apart from
it, so that the exporter never loads them. Sections go by their path, which is empty for the top level.
"""

from mlx_exporter.config.device_lists import DeviceList
from mlx_exporter.config.probes import Probe, ResponderConfig
from mlx_exporter.config.schema import Config

# Each entry is a row of a table, for one key or for several.
MEANINGS = {
    "": {
        "state_dir": "where the [state](logs.md#the-state) is kept",
        "hostname": "this host's name in logs and to peers",
        "logs": "the [sources of logs](#logs). Your list replaces the default",
        "max_error_series": "for each kind of fault, the cap on series whose labels come from logs",
        "survey_file": "the file that `survey` writes",
        "thresholds": "[when a link counts as bad](host.md#thresholds)",
        "expect": "[what a healthy host has](host.md#expect)",
    },
    "logs": {
        "name": "the `source` label",
        "path": "the kernel log's device",
        "paths": "globs, with `*`, `?`, `[...]` and `**`",
        "poll_interval": "how often to look for changes. A `file` source sees local writes at once",
        "spool": "where the Epilog leaves faults",
        "max_files": "the most files to follow",
        "forget_after": "when to forget a file that no glob matches any more",
        "directory": "a folder of journal files",
        "matches": "read only such entries, as in `_SYSTEMD_UNIT=slurmd.service`",
        "start_at": "`beginning` makes a new source or glob read what is already logged",
        "scope": "or [`shared` or `central`](logs.md#whose-log-it-is)",
    },
    "devices": {
        "include exclude": "the devices to watch and to ignore. Only `exclude` hides an adapter that has no device",
        "virtual_functions": "also read the virtual functions of this host's adapters",
        "management_functions": "also read the functions that manage NVSwitches",
        "optional": "a host with no adapter raises no alert",
    },
    "collectors": {
        "profile": "or [`lean`](large-fleets.md)",
        "ports": "each port's state and rate",
        "counters hw_counters": "the counters in those folders of sysfs",
        "info": "`mlx_device_info`, `mlx_port_info`, `mlx_driver_info`, and the series of settings and roles",
        "addresses": "`mlx_host_address_info`",
        "findings": "`mlx_finding_info`, `mlx_health_status` and `mlx_link_over_threshold`, which no alert needs",
        "pcie temperature carrier": "PCIe links and errors; sensors; netdevs' links",
        "adapters": "the list of adapters on the PCI bus",
        "ethtool ethtool_interval": "`mlx_eth_*`, and how often it is polled",
        "process": "`process_*`",
    },
    "probes": {
        "name device": "the probe's label, and the devices to test",
        "test": "or `read_bw`, `send_bw`, `write_lat`, `read_lat`, `send_lat`",
        "port": "the device's port",
        "peer": "another exporter, as `HOST[:PORT]`",
        "peer_device peer_port": "the other end",
        "size": "bytes, up to 8 MiB",
        "queue_pairs duration bidirectional": "bandwidth only. A short `timeout` shortens the default duration",
        "iterations": "latency only",
        "gid_type gid_subnet": "how to choose the RoCE GID",
        "gid_index peer_gid_index": "fixed GIDs",
        "traffic_class service_level": "set these as your jobs do",
        "cuda_device peer_cuda_device cuda_dmabuf": "test GPU memory, with a perftest built for CUDA",
        "interval timeout": "the time between runs, and for one run",
        "skip_when_busy": "skip runs while the host is `busy`",
        "min_line_rate_ratio min_bandwidth_gbps max_latency_us": "the [limits](probes.md#results); latency is the mean",
    },
    "jobs": {
        "enabled": "[name jobs](jobs.md). `false` also hides the names in the history",
        "interval keep_for": "how often to look, and how long to keep an ended job",
        "max_series": "the cap on `mlx_job_info`",
        "pod_directory": "the kubelet's log folder",
    },
    "queue_pairs": {
        "enabled max_listed": "find [failed queue pairs](jobs.md#queue-pairs-that-stay-in-err), on devices with at most that many",
    },
    "survey": {
        "node_name_map": "[names for switches](cables.md#names-for-switches)",
        "timeout stale_after": "how long each tool may run, and when the file is stale",
    },
    "busy": {"cpu_ratio port_ratio": "the use of CPUs or port above which a host is busy"},
    "peers": {
        "secret_file": "at least 16 characters, the same on every peer",
        "tls": "how to reach peers that use TLS",
    },
    "peers.tls": {
        "ca_file": "the authority that signed the peers' certificates",
        "cert_file key_file": "this host's client certificate",
    },
    "responder": {
        "enabled allow_sweep": "answer peers' probes; take part in sweeps",
        "first_port last_port": "perftest's TCP ports",
        "max_duration timeout max_runs_per_hour": "limits on peers' requests",
        "allow_gpu skip_when_busy": "allow tests of GPU memory; refuse while `busy`",
    },
    "web": {
        "status_page": "serve `/`, `/paused`, `/api/v1/errors` and `/api/v1/faults`",
        "show_paths": "show each error's file there",
        "notice": "a line for the status page",
    },
    "expect": {
        "devices": "the devices or ports that the entry describes",
        "active_ports": "how many of their ports should be active",
        "rate_gbps firmware link_layer mtu": "the rate of each port; a version or a glob; `InfiniBand` or `Ethernet`; the MTU of each port's netdev",
        "roce_mtu gid_index gid_type traffic_class trust pfc pkey max_read_request nearest_gpu gpu_distance acs": "the value of that [setting](settings.md)",
    },
    # The counters' thresholds have a table of their own, from the catalogue.
    "thresholds": {
        "port_down_for": "when a lost port turns critical",
        "device_lost_for": "when a vanished or hung device turns critical",
        "boot_grace": "how long after a boot missing ports only warn, and growth is not counted. What was critical before stays so",
        "remember_port_for": "when a lost port counts as retired, unless `expect` asks for it",
        "remember_device_for": "when a vanished device counts as retired",
        "remember_event_for": "how long a logged event stays a finding",
    },
}

_BANDWIDTH = Probe("example", DeviceList("mlx5_0"), "write_bw").workload
_LATENCY = Probe("example", DeviceList("mlx5_0"), "write_lat").workload
_RESPONDER, _SWEEPING = ResponderConfig(), ResponderConfig(enabled=True, allow_sweep=True)

# What applies in place of a key whose default is None. The tables say "none" of the others.
WHEN_UNSET = {
    "": {
        "state_dir": "`$STATE_DIRECTORY`, else `mlx-exporter` in the XDG state directory",
        "hostname": "the kernel's",
        "survey_file": f"`{Config().survey_path}`",
    },
    "logs": {"forget_after": "never, while the file exists", "directory": "the system's"},
    "probes": {
        "port": "[the data ports](probes.md#devices-and-ports)",
        "peer": "this host",
        "peer_device": "this end's",
        "peer_port": "this end's",
        "size": f"{_BANDWIDTH.size}; {_LATENCY.size} for latency",
        "queue_pairs": f"{_BANDWIDTH.queue_pairs}",
        "duration": f"`{_BANDWIDTH.seconds}s`",
        "iterations": f"{_LATENCY.iterations}",
        "gid_subnet": "any",
        "gid_index": "chosen for you",
        "peer_gid_index": "chosen for you",
    },
    "peers": {"tls": "plain HTTP"},
    "peers.tls": {"ca_file": "the system's"},
    "responder": {
        "max_runs_per_hour": f"{_RESPONDER.runs_per_hour} ({_SWEEPING.runs_per_hour} with `allow_sweep`)"
    },
    "thresholds": {"remember_port_for": "never", "remember_device_for": "never"},
}
