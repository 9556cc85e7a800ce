"""Settings of the host that make a job fail to start."""
