"""Joins sources to the parser, and keeps the counts in step with the read positions."""
