"""Finds the jobs that hold each device open, and the one that a fault hit."""
