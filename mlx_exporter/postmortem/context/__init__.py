"""Patterns for the lines that show whether an RDMA fault was a cause or a consequence.

Only the post-mortem looks for them. Patterns are from each program's source, or from public logs.
"""
