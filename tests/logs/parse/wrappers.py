"""Ways in which a log's lines get wrapped. Each takes lines and gives lines."""

import json

TIME = "2026-01-05T10:00:00.123456789Z"


def _prefix(text):
    return lambda lines: [text + line for line in lines]


def _pieces(line, size):
    *starts, end = [line[at : at + size] for at in range(0, len(line), size)] or [""]
    return starts, end


def _cri_split(lines):
    for line in lines:
        starts, end = _pieces(line, 23)
        for start in starts:
            yield f"{TIME} stderr P {start}"
            yield f"{TIME} stdout F the other stream"
        yield f"{TIME} stderr F {end}"


def _docker(lines, size=16384, **style):
    for line in lines:
        starts, end = _pieces(line, size)
        for piece in *starts, end + "\n":
            entry = json.dumps({"log": piece, "stream": "stderr", "time": TIME}, **style)
            yield entry.replace("<", "\\u003c").replace(">", "\\u003e")


def _journal(lines, encode=str):
    return [json.dumps({"_HOSTNAME": "node17", "MESSAGE": encode(line)}) for line in lines]


def _journal_export(lines):
    return [field for line in lines for field in ("__CURSOR=s=1", f"MESSAGE={line}", "")]


def _rsyslog_one_line(lines):
    text = "#012".join(lines).replace("\t", "#011").replace("\x1b", "#033")
    return [f"Jan  5 10:00:00 node17 app: {text}"]


def _grep_colours(lines):
    mark = "\x1b[01;31m\x1b[K{}\x1b[m\x1b[K".format
    return [line.replace("rror", mark("rror")).replace("0000", mark("0000")) for line in lines]


# These put the host node17 on every line.
NAMING_A_HOST = {
    "pdsh": _prefix("node17: "),
    "syslog": _prefix("Jan  5 10:00:00 node17 kernel: [ 8640.123456] "),
    "syslog, RFC 3339": _prefix("2026-01-05T10:00:00.123456+01:00 node17 app: "),
    "syslog, RFC 5424": _prefix('<4>1 2026-01-05T10:00:00Z node17 app - - [x@1 k="v"] \ufeff'),
    "syslog, one line": _rsyslog_one_line,
    "journal, monotonic": _prefix("[ 8640.123456] node17 kernel: "),
    "journal, JSON": _journal,
    "journal, bytes": lambda lines: _journal(lines, lambda line: list(line.encode())),
}
WRAPPERS = {
    **NAMING_A_HOST,
    "dmesg": _prefix("<4>[ 8640.123456] "),
    "dmesg -Tx": _prefix("kern  :warn  : [Mon Jan  5 10:00:00 2026] "),
    "journal, export": _journal_export,
    "CRI": _prefix(f"{TIME} stderr F "),
    "CRI, split": lambda lines: list(_cri_split(lines)),
    "Docker": lambda lines: list(_docker(lines, separators=(",", ":"))),
    "Docker, split": lambda lines: list(_docker(lines, 19, separators=(",", ":"))),
    "Docker, spaced and split": lambda lines: list(_docker(lines, 19)),
    "srun": _prefix("  3: "),
    "mpirun": _prefix("[1,3]<stderr>:"),
    "torchrun": _prefix("[default3]:[rank11]: "),
    "Ray": _prefix("\x1b[36m(Worker pid=812)\x1b[0m "),
    "colours": _grep_colours,
    "web page": lambda lines: [line.replace(" ", "\xa0") for line in lines],
    "CRLF": lambda lines: [line + "\r" for line in lines],
    "progress bar": _prefix(" 42%|████▏     | 21/500\r"),
}
