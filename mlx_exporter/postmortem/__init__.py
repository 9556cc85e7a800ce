"""From one failed job's logs to a verdict. Nothing here does I/O or reads a clock.

The problem: when one host fails, nearly every host of the job logs errors, and the culprit often
accuses an innocent peer first. Meanwhile other hosts log faults that have nothing to do with it. So
neither the earliest error, nor the most frequent, nor the gravest names the culprit.

An example: a port of n2 goes down. n2's requests to n1 time out, and so do n1's and n3's requests
to n2. Then n1's process exits, so n4 times out on n1, and ten minutes later every other rank's
watchdog fires. The verdict is "Drain n2", with n1, n3 and n4 as victims. Without the line about
the port it is only "Suspect n2", because a process that crashed would leave the same errors.

The steps, which `judge` takes in turn:

1. `gather` turns each line that matters into `Evidence`. RDMA faults come from the log parser, and
   the rest from `context_reader`, with `context`, `framing` and `endings`.
2. `runs` leaves out other jobs and attempts, and `clocks` puts the rest on one clock.
3. `names` works out which host each address, rank, task and file belongs to.
4. `scope` makes a `Case` of the job's last failure. `paths` lists who timed out on whom, and
   `failure` finds when the job failed and at which hosts its first errors point.
5. `weighing` asks four questions of each fault that a log reports. Does it belong to this run? Did
   it come first? Does it lie on a path that failed? Does it leave no stronger evidence unexplained?
6. `causes` gives the verdict on the fault that is believed most. If there is none, `inference` says
   what the job's errors suggest by themselves.

What must always hold:

- "Drain" needs a fault that the host itself, or Slurm, reported, and no doubt on any of the four
  questions. Its peers' errors make a host no more than a suspect.
- "No failure" needs a sign that the job ran or ended well, and all of the input read.
- A host with a fault of its own is not listed as a victim, unless the fault is a shared outage.
- Whatever is ambiguous stays unknown: an address or rank that two hosts claim belongs to neither.
- Nothing depends on the order of the files, or on what hosts and devices are called.
- The verdict mentions every fault of a host that was read, even those that did not count.
- The weight of each event, and the number of hosts that make an outage, come from the catalogue.
"""
