"""Asks outside tools, as root, what each port is plugged into. The exporter never imports this."""
