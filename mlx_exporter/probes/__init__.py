"""Active probes: run a perftest pair now and then, and say what it measured or why not."""
