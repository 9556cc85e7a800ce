"""From one failed job's logs to a verdict. Nothing here does I/O or reads a clock.

The problem: when one host fails, nearly every host of the job logs errors, and the culprit often
accuses an innocent peer first. So neither the earliest error nor the most frequent one names it.

An example: a port of n2 goes down. n2's requests to n1 time out, and so do n1's and n3's requests
to n2. Then n1's process exits, so n4 times out on n1, and ten minutes later every other rank's
watchdog fires. The verdict is "Drain n2", with n1, n3 and n4 as victims. Without the line about
the port it is only "Suspect n2", because a process that crashed would leave the same errors.

The steps:

1. `gather` turns each line that matters into `Evidence`. RDMA faults come from the log parser.
   Slurm's, CUDA's and PyTorch's lines come from `context_reader`, with the patterns in `context`.
2. `names` works out which host each address, rank, task and file belongs to.
3. `scope` makes a `Case` of the evidence that belongs to the job's last failure. It sets aside
   other attempts, other times and other jobs' hosts.
4. `paths` lists who timed out on whom, and finds the hosts whose failure would explain it all.
5. `judge` tries the rules of `host_rules` and `job_rules` in a fixed order. The first that applies
   gives the verdict: `host`, `shared`, `application`, `unsure` or `none`.

What must always hold:

- "Drain" needs a fault that the host itself, or Slurm, reported. Its peers' errors make a host no
  more than a suspect.
- A host with a fault of its own is not listed as a victim, unless the fault is a shared outage.
- Whatever is ambiguous stays unknown: an address or rank that two hosts claim belongs to neither.
- No rule depends on the order of the files, or on what hosts and devices are called.
- The report mentions every kind of fault that a suspect logged, even those that did not count.
- The weight of each event, and the number of hosts that make an outage, come from the catalogue.
"""
