"""Reads logs: `sources` gets their bytes, and `parse` finds the faults in them."""
