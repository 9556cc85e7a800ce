"""Stand-ins for Slurm's programs. The records are synthetic, in the layout of Slurm's source."""

import shlex

START, END = "2026-12-24T02:00:00", "2026-12-24T03:13:00"


def record(job=7, *, task="", name="train", uid=0, state="FAILED Reason=NonZeroExitCode", **keys):
    keys = {"code": "1:0", "nodes": "n[1-2]", "out": "/a/job.out", "comment": "none"} | keys
    array = "ArrayJobId={} ArrayTaskId={} ".format(*task.split("_")) if task else ""
    if leader := keys.get("leader"):
        array = f"HetJobId={leader} HetJobOffset={job - leader} "
    return f"""JobId={job} {array}JobName={name}
   UserId=alice({uid}) GroupId=alice({uid}) MCS_label=N/A
   Priority=4294901759 Nice=0 Account=(null) QOS=(null)
   JobState={state} Dependency=(null)
   Requeue=1 Restarts={keys.get("restarts", 0)} BatchFlag=1 Reboot=0 ExitCode={keys["code"]}
   SubmitTime=2026-12-24T01:00:00 EligibleTime=2026-12-24T01:00:00
   StartTime={keys.get("start", START)} EndTime={keys.get("end", END)} Deadline=N/A
   ReqNodeList=(null) ExcNodeList=n9
   NodeList={keys["nodes"]}
   BatchHost={keys.get("batch_host", "n1")}
   Command=/a/job.sh
   WorkDir=/a
   Comment={keys["comment"]}
   StdErr={keys.get("err", keys["out"])}
   StdIn=/dev/null
   StdOut={keys["out"]}

"""


def program(folder, name, text):
    (folder / name).write_text(f"#!/bin/sh\n{text}\n")
    (folder / name).chmod(0o755)


def answering(folder, name, answers):
    """`answers` has the output by a pattern of the arguments. Calls are noted in `calls`."""
    cases = (f"{own}) printf %s {shlex.quote(text)} ;;" for own, text in answers.items())
    refusal = '*) echo "error: Invalid job id specified" >&2; exit 1 ;;'
    lines = f'echo "$@" >>{folder}/calls', 'case "$*" in', *cases, refusal, "esac"
    program(folder, name, "\n".join(lines))
