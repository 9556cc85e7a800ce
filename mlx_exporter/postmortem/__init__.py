"""From one job's logs to a verdict. Nothing here does I/O or reads a clock.

logs -> gather (faults and context) -> names (who is who) -> scope (this failure) -> rules
"""
