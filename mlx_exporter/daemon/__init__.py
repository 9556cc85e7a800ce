"""Puts the parts together, and runs them until a signal."""
