"""What the project knows, as plain tables. The exporter, the rules and the dashboards read them."""
