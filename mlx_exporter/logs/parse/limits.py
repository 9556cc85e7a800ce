"""Every bound on what a log can make the scanner hold or do. docs/logs.md lists them."""

# How far apart in a log two lines can be and still tell of one completion.
WINDOW_BYTES = 256 * 1024
# And in time. The kernel prints its lines together, while a program may buffer its own until
# PyTorch's watchdog ends it after ten minutes.
KERNEL_WINDOW_SECONDS = 60
WINDOW_SECONDS = 900
# Longer lines are read in pieces.
MAX_LINE_BYTES = 64 * 1024
# How far a message can reach on either side of its anchor. This also bounds backtracking.
REACH_BEFORE = 300
REACH_AFTER = 700
MAX_OPEN_DUMPS = 256
MAX_MERGE_CANDIDATES = 1024
# NCCL may complain of each device that it passes over, in thousands of ranks, before one says that
# it has found another.
PROVISIONAL_WINDOW_BYTES = 16 * 1024 * 1024
MAX_PENDING_EVENTS = 8192
# Up to this size, a whole input may be a paste, whose lines were wrapped.
MAX_PASTE_BYTES = 64 * 1024
MAX_ECHO_DIGESTS = 20_000
MAX_PARTIAL_LINES = 16
MAX_PERFTEST_HOSTS = 1024
# Syslog's "repeated N times": repeats are read one by one, so that they can merge, up to this much.
MAX_REPLAY_BYTES = 1024
MAX_SINGLE_REPEATS = 16
MAX_REPEATS = 100_000
# What the scanners of one source may remember between them: ready for use, and packed.
MAX_UNPACKED_BYTES = 4 * 1024 * 1024
MAX_PACKED_BYTES = 16 * 1024 * 1024
