"""Every command's flags and help."""

import os
from argparse import (
    SUPPRESS,
    Action,
    ArgumentParser,
    ArgumentTypeError,
    Namespace,
    RawDescriptionHelpFormatter,
)
from collections.abc import Callable, Sequence
from datetime import datetime
from pathlib import Path

from mlx_exporter.version import __version__

# The keys of a probe, as flags.
_PROBE_FLAGS = (
    ("device", "LIST", "RDMA devices, such as 'mlx5_[01],mlx5_4'; without a peer, in loopback"),
    ("port", "N", "the device's port (default: 1, or the data ports if port 1 is none)"),
    ("test", "TEST", "write_bw (default), read_bw, send_bw, write_lat, read_lat or send_lat"),
    ("peer", "HOST:PORT", "the exporter at the other end, whose responder must be enabled"),
    ("peer_device", "NAME", "the device at the other end (default: as --device)"),
    ("peer_port", "N", "the port at the other end (default: as --port)"),
    ("size", "BYTES", "the size of a message (default: 65536, or 2 for latency)"),
    ("queue_pairs", "N", "how many queue pairs a bandwidth test uses (default: 4)"),
    ("duration", "TIME", "how long a bandwidth test runs (default: 5s)"),
    ("iterations", "N", "how many messages a latency test sends (default: 1000)"),
    ("gid_type", "v1|v2", "the RoCE version (default: v2)"),
    ("gid_subnet", "CIDR", "choose the RoCE GID from this subnet"),
    ("gid_index", "N", "use this GID instead of choosing one"),
    ("peer_gid_index", "N", "use this GID at the other end"),
    ("traffic_class", "N", "the jobs' traffic class on RoCE, as in NCCL_IB_TC: 0 (default) to 255"),
    ("service_level", "N", "the jobs' service level, as in NCCL_IB_SL: 0 (default) to 15"),
    ("cuda_device", "N", "use this GPU's memory"),
    ("peer_cuda_device", "N", "use this GPU's memory at the other end"),
    ("cuda_dmabuf", None, "reach GPU memory through DMA-BUF"),
    ("bidirectional", None, "send both ways at once"),
    ("timeout", "TIME", "end a run after this (default: 60s; in a sweep, 25s more than the test)"),
    (
        "min_line_rate_ratio",
        "RATIO",
        "below this share of the line rate a result is slow, except in loopback (default: 0.9)",
    ),
    ("min_bandwidth_gbps", "GBPS", "below this many Gb/s a result is slow too"),
    ("max_latency_us", "US", "above this mean latency in microseconds a result is slow"),
)
_NOT_OF_A_SWEEP = (
    "device",
    "port",
    "peer",
    "peer_device",
    "peer_port",
    "peer_gid_index",
    "cuda_device",
    "peer_cuda_device",
)


_Command = tuple[str, str, Callable[[ArgumentParser], None]]


def _commands_by_task() -> dict[str, list[_Command]]:
    """Each command's name, its summary, and the function that adds its flags."""
    return {
        "Try it, or set it up": [
            ("demo", "run the exporter on a simulated host or cluster", _demo),
            ("serve", "run the Prometheus exporter (the default)", _serve),
            ("check-config", "validate a configuration file", _check_config),
            ("write-files", "write out this version's alert rules and dashboards", _write_files),
            ("survey", "find each port's switch port and cable, as root", _survey),
            ("spool", "print a Slurm job's faults for the exporter, from an Epilog", _spool),
        ],
        "A page came": [
            ("doctor", "check this host's adapters, ports and drivers", _doctor),
            ("explain", "say what an error, counter, check or alert means", _explain),
        ],
        "A job died": [
            ("postmortem", "say which node to drain, from a failed job's id or logs", _postmortem),
            ("decode", "decode the RDMA errors in saved or pasted logs", _decode),
        ],
        "A job is slow, or the morning review": [
            ("fleet", "review many hosts: which are unwell, differ, or keep coming back", _fleet),
            ("probe", "run perftest probes once, now, and give their results", _probe),
        ],
        "Repair and planned work": [
            ("ticket", "write what a technician or the vendor needs to know of a fault", _ticket),
            ("maintenance", "open or end a window in which faults page nobody", _maintenance),
            ("repaired", "record a repair, so that the node can return to service", _repaired),
        ],
        "A rack arrived": [
            ("sweep", "test the adapters of many hosts in pairs, and name the bad ones", _sweep),
        ],
    }


def parse(argv: Sequence[str]) -> Namespace:
    if not argv or (argv[0].startswith("-") and argv[0] not in ("-h", "--help")):
        argv = ["serve", *argv]
    parser = ArgumentParser(
        prog="mlx-exporter",
        usage="%(prog)s [-h] [--version] [COMMAND] ...",
        formatter_class=RawDescriptionHelpFormatter,
        epilog="Without a command it serves. For a command's flags, add --help after its name.",
    )
    _add_version(parser)
    # argparse cannot group commands, so the description lists them.
    subparsers = parser.add_subparsers(
        dest="command", metavar="COMMAND", prog=parser.prog, help=SUPPRESS
    )
    lines = ["Says what failed on InfiniBand and RoCE adapters, where, and whose problem it is."]
    for task, commands in _commands_by_task().items():
        lines.append(f"\n{task}:")
        for name, summary, add_flags in commands:
            lines.append(f"  {name:14}{summary}")
            description = f"{summary[0].upper()}{summary[1:]}."
            command = subparsers.add_parser(name, description=description)
            if name == argv[0]:
                add_flags(command)
    parser.description = "\n".join(lines)
    return parser.parse_args(argv)


def _add_version(parser: ArgumentParser) -> None:
    parser.add_argument("--version", action="version", version=f"mlx-exporter {__version__}")


def _add_format(parser: ArgumentParser, summary: str, *others: str) -> None:
    choices = "text", "json", *others
    parser.add_argument("--format", type=str.lower, choices=choices, default="text", help=summary)


def _add_log_level(parser: ArgumentParser, summary: str) -> None:
    levels = "debug", "info", "warn", "warning", "error"
    parser.add_argument(
        "--log.level",
        dest="log_level",
        type=str.lower,
        choices=levels,
        default="info",
        help=summary,
    )


def _add_address(parser: ArgumentParser, default: str) -> None:
    parser.add_argument(
        "--web.listen-address",
        dest="listen_address",
        default=default,
        metavar="[HOST]:PORT",
        help="where to serve (default: %(default)s)",
    )


def _add_config_file(parser: ArgumentParser, summary: str) -> None:
    parser.add_argument(
        "--config.file", dest="config_file", type=_path, metavar="FILE", help=summary
    )


def _add_web_config_file(parser: ArgumentParser, summary: str) -> None:
    parser.add_argument(
        "--web.config.file", dest="web_config_file", type=_path, metavar="FILE", help=summary
    )


def _add_host_flags(parser: ArgumentParser) -> None:
    _add_config_file(parser, "the YAML configuration (default: built-in settings)")
    parser.add_argument(
        "--path.sysfs",
        dest="sysfs",
        type=_path,
        default=Path("/sys"),
        metavar="DIR",
        help="where sysfs is mounted (default: %(default)s)",
    )


def _add_procfs(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--path.procfs",
        dest="procfs",
        type=_folder,
        metavar="DIR",
        help="where procfs is mounted (default: /proc, unless --path.sysfs names a copy)",
    )


def _folder(text: str) -> Path:
    if not os.path.isdir(text):
        raise ArgumentTypeError(f"{text!r} is no folder")
    return Path(text)


def _serve(parser: ArgumentParser) -> None:
    _add_host_flags(parser)
    _add_procfs(parser)
    _add_address(parser, ":19683")
    _add_web_config_file(
        parser,
        "TLS, client certificates and passwords, in the Prometheus exporter toolkit's format",
    )
    parser.add_argument(
        "--follow",
        action="append",
        default=[],
        metavar="GLOB",
        help="also follow these log files; quote the glob, and repeat the flag for more",
    )
    _add_log_level(parser, "the least severe messages to log (default: %(default)s)")
    _add_version(parser)


def _add_paths(parser: ArgumentParser) -> None:
    parser.add_argument(
        "files",
        nargs="*",
        metavar="PATH",
        help="logs, folders or tar archives, plain or as gz, bz2, xz or zst; "
        "without one, standard input",
    )


def _decode(parser: ArgumentParser) -> None:
    _add_paths(parser)
    _add_format(parser, "json prints one object per failed completion, one a line")
    parser.add_argument(
        "--all",
        action="store_true",
        help="in JSON, set-up failures and NIC events too, earliest first; text always has them",
    )


def _postmortem(parser: ArgumentParser) -> None:
    parser.epilog = (
        "Give --job, or one job's output and any kernel logs from `dmesg -T` as HOST.dmesg. "
        "With --job or --exporters, standard input is read only if a PATH is -. "
        "The exit status is 0 whatever the conclusion."
    )
    _add_paths(parser)
    parser.add_argument(
        "--job",
        metavar="ID",
        help="a Slurm job, such as 7002 or 7002_7: read its output, and ask its nodes' exporters",
    )
    parser.add_argument(
        "--exporters",
        action="append",
        metavar="LIST",
        help="ask these exporters what they remember, such as 'gpu[01-16]', HOST:PORT or a URL; "
        "with --job, {node} stands for each of its nodes, as in 'https://{node}:19683'",
    )
    _add_credentials_file(parser)
    # The Epilog asks as root, and pipes the answers to a process of the job's user.
    parser.add_argument("--write-answers", action="store_true", help=SUPPRESS)
    parser.add_argument("--read-answers", action="store_true", help=SUPPRESS)
    parser.add_argument(
        "--hosts", type=_path, metavar="FILE", help="names for addresses, in the form of /etc/hosts"
    )
    for flag, side in ("--since", "before"), ("--until", "after"):
        summary = f"leave out what was logged {side} a time such as '2026-12-24 03:00'"
        parser.add_argument(flag, type=_time, metavar="TIME", help=summary)
    _add_format(parser, "json prints the conclusion as one object")


def _spool(parser: ArgumentParser) -> None:
    parser.epilog = (
        "It asks scontrol, becomes the job's user and reads the job's output. It prints nothing if "
        "there is no fault. deploy/slurm/epilog-postmortem shows how to use it."
    )
    parser.add_argument("--job", required=True, metavar="ID", help="the job's id")
    parser.add_argument(
        "--nodes", metavar="LIST", help="all of its nodes: scontrol omits those that have finished"
    )
    parser.add_argument(
        "--folder", metavar="DIR", help="the spool, which shows what earlier runs wrote to a file"
    )


def _time(text: str) -> datetime:
    try:
        return datetime.fromisoformat(text.strip().upper()).astimezone()
    except (ValueError, OverflowError):
        raise ArgumentTypeError(f"{text!r} is not a time such as '2026-12-24 03:00'") from None


def _explain(parser: ArgumentParser) -> None:
    parser.epilog = "Without a word, it lists all that it can explain."
    parser.add_argument(
        "words",
        nargs="*",
        metavar="WORD",
        help="a name or a number (retry_exc_err, 12, 0x81), a status and a vendor syndrome, "
        "a verb and an errno (ibv_reg_mr ENOMEM), a counter or its metric (symbol_error), a check "
        "(link_flapping), an alert (MlxLinkFlapping) or an NCCL result (ncclRemoteError)",
    )
    _add_format(parser, "json prints one object per reading, one a line")


class _OneUrl(Action):
    def __call__(
        self, parser: ArgumentParser, args: Namespace, value: object, _flag: str | None = None
    ) -> None:
        if args.url is not None:
            parser.error(
                "--url takes one exporter; to ask several, run `mlx-exporter fleet --hosts`"
            )
        args.url = value


def _add_url(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--url",
        action=_OneUrl,
        help="ask a running exporter, such as http://127.0.0.1:19683, which knows the history",
    )
    _add_credentials_file(parser)


def _add_credentials_file(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--credentials-file",
        type=_path,
        default=os.environ.get("MLX_EXPORTER_CREDENTIALS_FILE") or None,
        metavar="FILE",
        help="a file that holds USER:PASSWORD, if an exporter asks for a password "
        "(default: $MLX_EXPORTER_CREDENTIALS_FILE)",
    )


def _doctor(parser: ArgumentParser) -> None:
    parser.epilog = (
        "Without --url it takes one reading of this host. The exit status is 1 for a finding that "
        "--fail-on names, 2 if there is no verdict, and otherwise 0."
    )
    _add_host_flags(parser)
    _add_procfs(parser)
    _add_url(parser)
    parser.add_argument(
        "--process",
        action="store_true",
        help="say whether this very process can use RDMA; run it inside the job or container",
    )
    summary = "json prints the verdict and findings; line prints one short reason to drain, or ok"
    _add_format(parser, summary, "line")
    parser.add_argument(
        "--fail-on",
        type=str.lower,
        choices=("info", "warning", "critical"),
        default="critical",
        help="exit with 1 on a finding of this severity or worse (default: %(default)s)",
    )


def _fleet(parser: ArgumentParser) -> None:
    parser.epilog = (
        "With no hosts and no job, it asks all the nodes that sinfo lists. The exit status is 1 if "
        "a host is critical, 2 if none answered, and otherwise 0."
    )
    parser.add_argument(
        "--hosts",
        action="append",
        metavar="LIST",
        help="the hosts, such as 'gpu[001-064]', HOST:PORT or a URL; {node} stands for each node "
        "of Slurm or of the job, as in 'https://{node}:19683'",
    )
    parser.add_argument(
        "--hosts-file",
        type=_path,
        action="append",
        metavar="FILE",
        help="a file of such hosts, with # for comments",
    )
    parser.add_argument(
        "--job",
        metavar="ID",
        help="a Slurm job: ask its nodes, and compare their traffic for a few seconds",
    )
    _add_credentials_file(parser)
    parser.add_argument("--all", action="store_true", help="print every line, and not one screen")
    parser.add_argument(
        "--expect",
        action="store_true",
        help="print the `expect` block that describes a good host of each kind",
    )
    _add_format(parser, "json prints one object, with every host")


def _add_state_flags(parser: ArgumentParser) -> None:
    """For the commands that work on the state of this host's exporter."""
    parser.add_argument(
        "--config.file",
        dest="config_file",
        type=_path,
        default=os.environ.get("MLX_EXPORTER_CONFIG_FILE") or None,
        metavar="FILE",
        help="the exporter's configuration (default: $MLX_EXPORTER_CONFIG_FILE, or the package's)",
    )
    parser.add_argument(
        "--path.sysfs",
        dest="sysfs",
        type=_path,
        default=os.environ.get("MLX_EXPORTER_SYSFS") or "/sys",
        metavar="DIR",
        help="where sysfs is mounted (default: $MLX_EXPORTER_SYSFS, or /sys)",
    )


def _add_hardware(parser: ArgumentParser) -> None:
    parser.add_argument(
        "devices",
        nargs="*",
        metavar="DEVICE",
        help="names, PCI addresses or globs, with /PORT for one port of a card (default: all)",
    )
    parser.add_argument(
        "--switch", metavar="NAME", help="only the links to this switch, by its name or id"
    )
    _add_state_flags(parser)


def _repaired(parser: ArgumentParser) -> None:
    parser.epilog = (
        "It exits with 1, and records no repair, if a port is dead, an adapter is gone or "
        "unreadable, errors grew in the last five minutes, or the device's probe fails."
    )
    _add_hardware(parser)
    parser.add_argument("--note", metavar="TEXT", help="what was done; the status page shows it")
    kind = parser.add_mutually_exclusive_group()
    kind.add_argument(
        "--retire",
        action="store_true",
        help="forget a lost adapter or a dead port that was taken out on purpose",
    )
    kind.add_argument(
        "--outage",
        action="store_true",
        help="the drops were the switch's, so do not count them against the cables",
    )
    parser.add_argument("--no-probe", action="store_true", help="do not run the devices' probes")


def _maintenance(parser: ArgumentParser) -> None:
    parser.epilog = (
        "Without DEVICE or --switch it is for the whole host. What is still broken at the end of "
        "a window is a fault."
    )
    what = parser.add_mutually_exclusive_group(required=True)
    what.add_argument("--for", dest="length", metavar="TIME", help="open a window, such as for 2h")
    what.add_argument(
        "--end", action="store_true", help="end it now, and list what has not come back"
    )
    _add_hardware(parser)


def _ticket(parser: ArgumentParser) -> None:
    parser.epilog = (
        "Without --url it reads this host and its exporter's state, whether or not the exporter "
        "runs. It changes nothing. The exit status is 0 whatever the host's verdict."
    )
    parser.add_argument(
        "device",
        nargs="?",
        metavar="DEVICE",
        help="names, PCI addresses or globs, with commas, and /PORT for one port of a card "
        "(default: the adapters that have a fault, or else all)",
    )
    parser.add_argument(
        "--bundle",
        type=_path,
        metavar="FILE.tgz",
        help="also write a new archive for the vendor, with versions, counters and kernel lines",
    )
    _add_url(parser)
    _add_state_flags(parser)


def _survey(parser: ArgumentParser) -> None:
    _add_procfs(parser)
    parser.epilog = (
        "It asks smpquery, lldpctl and mlxlink, changes nothing, and writes the configuration's "
        "survey_file for the exporter. A tool that is missing or refuses costs only its own facts."
    )
    _add_host_flags(parser)
    parser.add_argument(
        "--node-name-map",
        type=os.path.expanduser,
        metavar="FILE",
        help='names for switches, as lines of 0xGUID "name"',
    )
    parser.add_argument(
        "--retry", action="store_true", help="also ask the switches that have been silent lately"
    )
    _add_format(parser, "json prints what is written to the file")


def _probe(parser: ArgumentParser) -> None:
    parser.epilog = (
        "For a first test, try `mlx-exporter probe --device mlx5_0`. "
        "The exit status is 1 if a probe failed or was slow."
    )
    parser.add_argument("names", nargs="*", metavar="NAME", help="configured probes (default: all)")
    _add_host_flags(parser)
    _add_format(parser, "json prints one object per probe, one a line")
    _add_log_level(parser, "debug shows perftest's command lines")
    parser.add_argument(
        "--skip-when-busy",
        action="store_true",
        help="skip a probe if the CPUs or its ports are busy",
    )
    parser.add_argument(
        "--fail-on-skip", action="store_true", help="exit with 1 if a host or its peer was busy"
    )
    _add_secret_file(parser)
    own = parser.add_argument_group("a probe of its own, instead of the configured ones")
    _add_probe_flags(own.add_argument)


def _sweep(parser: ArgumentParser) -> None:
    parser.epilog = (
        "Each host's exporter needs responder.allow_sweep. This machine needs only their secret. "
        "The exit status is 1 unless every adapter is good."
    )
    parser.add_argument(
        "--hosts",
        action="append",
        required=True,
        metavar="LIST",
        help="the hosts, such as 'gpu[01-16]' or HOST:PORT,HOST:PORT; list those that share a "
        "switch next to each other",
    )
    parser.add_argument(
        "--devices",
        action="append",
        metavar="LIST",
        help="the devices to test, such as 'mlx5_[0-7]' or mlx5_0,mlx4_0/2 (default: all)",
    )
    _add_config_file(parser, "a configuration, of which only `peers` is used")
    _add_secret_file(parser)
    _add_format(parser, "json prints one object, with every adapter and every pair")
    each = parser.add_argument_group("the test of each pair")
    _add_probe_flags(each.add_argument, without=_NOT_OF_A_SWEEP)
    each.add_argument(
        "--cuda-device",
        dest="cuda_devices",
        metavar="N[,N...]",
        help="use GPU memory: one GPU for all rails, or one for each device or rail, in order",
    )


def _add_secret_file(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--secret-file",
        type=os.path.expanduser,
        metavar="FILE",
        help="the secret shared with peers (default: the configuration's peers.secret_file)",
    )


def _add_probe_flags(add: Callable[..., object], without: Sequence[str] = ()) -> None:
    for key, metavar, summary in _PROBE_FLAGS:
        flag, name = f"--{key.replace('_', '-')}", f"probe_{key}"
        if key in without:
            continue
        if metavar:
            add(flag, dest=name, metavar=metavar, help=summary)
        else:
            add(flag, dest=name, action="store_const", const=True, help=summary)


def _demo(parser: ArgumentParser) -> None:
    parser.epilog = "It needs no adapter and no root, and removes its files when it is stopped."
    _add_address(parser, "127.0.0.1:19683")
    parser.add_argument(
        "--cluster",
        action="store_true",
        help="run `fleet` on 32 simulated hosts, which take free ports and not that address",
    )
    parser.add_argument("--keep", action="store_true", help="keep that cluster up until Ctrl-C")


def _check_config(parser: ArgumentParser) -> None:
    parser.add_argument("file", type=_path, metavar="FILE", help="a file meant for --config.file")
    _add_web_config_file(parser, "also check this file of TLS settings and passwords")


def _write_files(parser: ArgumentParser) -> None:
    parser.epilog = (
        "It writes rules/, dashboards/, runbooks.md, and a prometheus.yml and alertmanager.yml "
        "that work from there. Run it again after an upgrade. A file that you have edited is kept, "
        "and if this version changes it too, the new one is put beside it as NAME.new."
    )
    parser.add_argument(
        "folder", type=_path, metavar="DIR", help="the folder, made if it is missing"
    )


def _path(text: str) -> Path:
    """A shell leaves the `~` of `--flag=~/file` as it is."""
    return Path(os.path.expanduser(text))
