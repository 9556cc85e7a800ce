"""Tests adapters in pairs across hosts, and names the bad ones."""
