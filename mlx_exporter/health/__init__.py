"""Decides this host's verdict. `judge` runs the `checks` on each reading and its `history`."""
