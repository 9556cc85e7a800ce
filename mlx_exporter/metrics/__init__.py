"""Every metric name lives here."""
