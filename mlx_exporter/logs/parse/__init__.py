"""Log bytes in, failed completions and NIC events out. No I/O and no clock."""
