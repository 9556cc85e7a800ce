"""Lines that only quote a message, and real errors inside quotation marks."""

import json

import pytest

from tests.logs.parse.samples import dump, faults, lines, nccl, nvme, perftest
from tests.logs.parse.wrappers import WRAPPERS
from tests.postmortem.logs import gist, kernel, started, verdict_on, watchdog, xid

MESSAGES = [
    nccl(),
    nccl().partition("WARN ")[2],
    perftest().strip(),
    nvme(),
    "mlx5_core 0000:3b:00.0 eth0: Link down",
    "NCCL WARN Call to ibv_reg_mr failed with error Cannot allocate memory",
    "ibv_create_qp failed: Cannot allocate memory",
    "RDMA write failed: transport retry counter exceeded",
]
SUDO = "sudo[7]:    alice : TTY=pts/0 ; PWD=/home/alice ; USER=root ; COMMAND="
QUOTATIONS = [
    # Records of commands.
    f"{SUDO}/usr/bin/grep @ /var/log/syslog",
    f"{SUDO}/usr/bin/journalctl -k -g '@'",
    f"{SUDO}/usr/bin/grep -E {'other|' * 80}@|@ /var/log/syslog",
    'type=EXECVE msg=audit(1767607200.123:45): argc=3 a0="grep" a1="@" a2="job.log"',
    'audit: EXECVE argc=3 a0="rg" a1="@"',
    "type=PROCTITLE msg=audit(01/05/26 10:00:00.123:45) : proctitle=ag @ job.log",
    "type=USER_CMD msg=audit(1767607200.123:45): pid=7 msg='cwd=/root cmd=less -p @ res=success'",
    "CRON[7]: (root) CMD (check-log '@')",
    "ansible-command[7]: Invoked with _raw_params=check-log '@' warn=True",
    "systemd[1]: Started /usr/bin/grep -r @ /var/log.",
    "alice  4121  0.0  0.0  6432  720 pts/0  S+  10:00  0:00 grep --color=auto @",
    "+ grep -q '@' job.log",
    "++ check_log job.log '@'",
    "+ PATTERN='@'",
    '2026-01-05 10:00:00 + check "@"',
    "-bash: HISTORY: PID=12 UID=0 grep @ job.log",
    'journalctl -k --grep="@"',
    "+ printf 'first\\n@\\n'",
    "+ [[ ok =~ @ ]]",
    "++ PATTERN=@",
    "+train.sh:12> check @",
    "+(train.sh:12): main(): check @",
    "  3: +[./train.sh:12] check @",
    "+ 10:00:00 check @",
    "+ 1767607200.123 check @",
    "[alice\0gpu07 ~]$ less -p '@' job.log",
    "root\0gpu07:~# less -p '@' job.log",
    "  512  dmesg | grep -i -A 3 '@'",
    "Running: zgrep -e 'other' -e \"@\" job.log.gz",
    "CalledProcessError: Command '['grep', '-q', '@', 'job.log']' returned non-zero exit status 1.",
    '{"level":"info","cmd":"grep -c \\"@\\" job.log"}',
    "Running: awk '/@/ {n++}' job.log",
    # Checks.
    'PASS: no "@" in the log',
    "[PASS] the log is free of '@'",
    "PASS: no @",
    'ok 3 - the log lacks "@"',
    'OK: did not find "@"',
    'no lines with "@"',
    "Searching the job's log for '@'",
    'waiting for "@"',
    '0 lines match "@"',
    'Tip: if you see "@", check the cable',
    'FAIL: expected "@"',
    '"@" not found',
    "'@': 0 matches",
    '0 occurrences of "@"',
    'level=info msg="loaded rule" pattern="@"',
    '{"error_patterns": ["other", "@"]}',
    'caller=metrics.go:159 query="{job=\\"x\\"} |= \\"@\\""',
    "tests/test_log.py::test_parse[@] PASSED",
    # Settings, as `env` or a script prints them.
    "PATTERN=@",
    "gpu07: FATAL_REGEX=Xid|@",
    "[rank3]: EXPECTED_ERROR=@",
    "+GREP_FOR=@",
    "export KNOWN=@",
    'declare -x KNOWN="@"',
    # Source code.
    '    raise RuntimeError("@")',
    '    raise RuntimeError(f"rank {rank}: @")',
    '    if "@" in line:',
    '    assert "@" not in output, "other"',
    '    check(code, "@")',
    '    self.fail("other", "@")',
    '    message = "@"',
    '    f"@"',
    '    TORCH_CHECK(ok, "@");',
    '---> 12     logger.error("@")',
    'net.c:88:  fprintf(stderr, "@");',
    '  88 |   LOG(ERROR) << "@";',
    '    yield "@"',
    '    known["ib"] = "@"',
    '    const char *known = "@";',
    '    """Retries after @."""',
    '\tWARN("@");',
    # Comments.
    "    # @",
    "[rank3]:     # Seen on old firmware: @",
    "    dist.barrier()  # @",
    "    poll(cq); // @",
    "\t/* @ */",
    "// @",
    "train.py:12:# @",
    "  88 | // @",
    "---> 12 # @",
    # Diffs.
    "+# @",
    "-# @",
    "-// @",
    "-  # @",
    "+\t# @",
    '-KNOWN = "@"',
    '+check("@")',
    '-    "@",',
    "gpu07: +'@',",
]
ERRORS = [
    '{"level":"error","msg":"@"}',
    '{"cmd": "grep -q x f", "check": "PASS", "stderr": "@", "rc": 0}',
    '{"errors": ["other", "@"], "retries": 0}',
    '{"query": "select 1", "error": "Can\'t send: @"}',
    '{"msg":"{\\"error\\":\\"@\\"}"}',
    'level=error msg="@" count=0',
    'level=error msg="no answer" pattern="x" err="@"',
    'E0105 10:00:00.500000 7 main.go:9] "Failed to sync" err="@"',
    "RuntimeError('@')",
    "    RuntimeError('@')",
    "    torch.distributed.DistBackendError('@')",
    "future: <Task finished coro=<run()> exception=RuntimeError('@')>",
    "ERROR unexpected: DistBackendError('NCCL error\\nLast error:\\n@')",
    "(Worker pid=812) ray.exceptions.RayTaskError(RuntimeError): '@'",
    "stderr=b'@\\n'",
    "Command 'ib_write_bw | grep Gb' failed with: '@'",
    "Command '['ib_write_bw']' returned non-zero exit status 1: @",
    'called `Result::unwrap()` on an `Err` value: Custom { error: "@" }',
    '        details = "@"',
    'rpc error: code = Unknown desc = "@"',
    'fatal: [n1]: FAILED! => {"changed": false, "msg": "@"}',
    '"2026-01-05","error","@"',
    "Couldn't finish, and there's no retry: @",
    "  | RuntimeError: @",
    "grep failed: @",
    "root\0gpu07:/workspace# @",
    'ERROR    main.run(12) err="@"',
    'ok 3 hosts; error="@"',
    "job.log:12:@",
    "stderr: + srun train.sh\\n@",
    "# @",
    "  3: # @",
    "# # @",
    "#  Rank  0 Group  0 Pid 41 on gpu07 @",
    "#      Transport: rc_verbs @",
    "#12 3.456 @",
    "2026-01-05 10:00:00,123 - # @",
    "2026-01-05T10:00:00+01:00 gpu07 app: @",
    "2026-01-05 10:00:00 -0800 '@'",
    "    worker  # 3: @",
    "    tcp://gpu07:29500 @",
    "Training:    42%|#   # | @",
    "    size // 2 failed: @",
    "  - '@'",
    "-bash: line 3: '@'",
    '    "@",',
    '"error","got ""@"""',
    '\tdetails = "@"',
    "+@",
    "MESSAGE=@",
    "LAST_ERROR=@",
    "UNEXPECTED_ERROR=@",
    "level=error msg=@",
    "PATTERN=ring ERROR=@",
    "pattern=ring failed: @",
    "pattern= err=@",
    "export path=/data failed: @",
    "EXPECTED=8 ranks, lost one: @",
    'send: -EIO(5) reason="@"',
    'send: -5 = "@"',
    "cost 3$ 1 + 2 = 3, 50% done @",
    " 42%|####      | 21/500 [00:10<03:50,  2.08it/s, loss=1.25]@",
]


def filled(line, message):
    """`@` stands for the message, and a NUL for a real `@`."""
    return line.replace("@", message).replace("\0", "@")


@pytest.mark.parametrize("line", QUOTATIONS)
def test_a_quotation_is_no_fault(line):
    assert [message for message in MESSAGES if faults(filled(line, message))] == []


@pytest.mark.parametrize("line", ERRORS)
def test_an_error_counts_inside_quotation_marks(line):
    assert [m for m in MESSAGES[:6] if len(faults(filled(line, m))) != 1] == []


@pytest.mark.parametrize("lead", ["level=info pattern=", "watch --regex=", "pattern: "])
def test_a_pattern_needs_no_marks(lead):
    assert faults(lines(lead + MESSAGES[1], lead + MESSAGES[2], lead + MESSAGES[5])) == []


@pytest.mark.parametrize("wrapper", WRAPPERS)
@pytest.mark.parametrize("line", ["+ check-log '@'", "PATTERN=@", "    # @", "-# @"])
def test_a_wrapper_does_not_hide_a_quotation(wrapper, line):
    text = ["start", filled(line, perftest().strip()), nvme()]

    assert [fault.producer for fault in faults(lines(WRAPPERS[wrapper](text)))] == ["nvme"]


def test_a_quoted_header_opens_no_dump_and_takes_no_rows():
    text = lines(json.dumps({"pattern": dump("n2")[0]}), dump("n1"))

    assert [fault.origin.name for fault in faults(text)] == ["n1"]


@pytest.mark.parametrize(
    "tally",
    [
        *("errors=0", "errors: 3", "failures=0", "failed=0", "failed: 0", "error=none"),
        *("error_count=0", "failure count: 2", "calls=12 errors=0", "failed 0 times"),
    ],
)
def test_a_tally_is_no_failure(tally):
    assert faults(lines(f"ibv_create_qp {tally}", f"stats: ibv_reg_mr(): {tally}")) == []


@pytest.mark.parametrize(
    "line",
    [
        "failed ibv_create_qp=0",
        '{"ibv_create_qp failed": 0}',
        'rdma_errors_total{status="IBV_WC_RETRY_EXC_ERR"} 0',
        "Failed to create QP: 0",
    ],
)
def test_a_count_of_nothing_is_no_failure(line):
    assert faults(line) == []


@pytest.mark.parametrize("rest", ["failed, errno=0", "error: 12", "failed: 0x16", "error=-12"])
def test_a_failure_with_a_number_is_no_tally(rest):
    assert len(faults(f"ibv_create_qp {rest}")) == 1


def test_a_post_mortem_blames_no_host_for_a_search():
    job = [*started(1, 2), watchdog(0)]
    search = f"Dec 24 03:02:11 n2 {SUDO}/usr/bin/grep {xid(79)} /var/log/syslog"

    assert gist(verdict_on(job, n2=[kernel(xid(79))])) == "drain n2"
    assert gist(verdict_on(job, n2=[search])) == "unsure"
