"""The source of `type: jobs`, which follows the output of this host's Slurm jobs and pods.

All the nodes of a Slurm job write to one file. Only the job's batch host reads it, and says whose
each error is. For example, job 7002 runs on n1 to n4. The cgroup of its batch step appears on n1
alone (`steps`), so only n1 asks scontrol where the output is (`runs`), and reads it (`following`).
A line that names n3 is counted with `origin_host="n3"`, and one that names no host as n1's own
(`output`). If n1 may not read the file, the Epilog leaves its errors for n1 (`spool`).

A pod writes to its own node, so `pods` only chooses which logs to follow. `source` runs it all.

What must always hold:

- Across the cluster, each error of a run is counted once.
- Only regular files of the job's user are read, since that user chose the paths.
- A hung mount holds up only the outputs of one user on that mount, and a slow controller only the
  jobs that it has yet to tell of.
"""
