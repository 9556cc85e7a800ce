"""Asks outside tools, as root, what each port is plugged into."""
