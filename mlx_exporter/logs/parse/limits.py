"""Every bound on what a log can make the scanner hold or do. docs/logs.md lists them."""

# How far apart in a log two lines can be and still describe one completion.
WINDOW_BYTES = 256 * 1024
# How far apart they can be in time. The kernel prints its lines together, while a program may
# buffer its output until PyTorch's watchdog ends it after ten minutes.
KERNEL_WINDOW_SECONDS = 60
WINDOW_SECONDS = 900
# Longer lines are read in pieces.
MAX_LINE_BYTES = 64 * 1024
# How far a message can reach on either side of its anchor. This also bounds backtracking.
REACH_BEFORE = 300
REACH_AFTER = 700
MAX_OPEN_DUMPS = 256
MAX_MERGE_CANDIDATES = 1024
# How long a set-up failure can stay provisional. Thousands of NCCL ranks may each log a failure for
# every device that they skip, before one says that it has found another.
PROVISIONAL_WINDOW_BYTES = 16 * 1024 * 1024
MAX_PENDING_EVENTS = 8192
# Up to this size, a whole input may be a paste, whose lines were wrapped.
MAX_PASTE_BYTES = 64 * 1024
# Of a longer entry of `journalctl -o export`, the rest is read as plain text.
MAX_EXPORT_ENTRY_BYTES = 1024 * 1024
MAX_ECHO_DIGESTS = 20_000
MAX_PARTIAL_LINES = 16
MAX_PERFTEST_HOSTS = 1024
# Syslog folds repeats into "repeated N times". The first repeats are parsed one by one, so that
# each can merge with a partner. The rest, up to MAX_REPEATS, become one fault with a count.
MAX_REPLAY_BYTES = 1024
MAX_SINGLE_REPEATS = 16
MAX_REPEATS = 100_000
# The total size of one source's scanners: those that are ready for use, and those that are packed.
MAX_UNPACKED_BYTES = 4 * 1024 * 1024
MAX_PACKED_BYTES = 16 * 1024 * 1024
