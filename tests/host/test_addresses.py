import socket
from types import SimpleNamespace

import psutil

from mlx_exporter.host.addresses import interface_addresses


def test_only_ip_addresses_that_a_peer_can_name_are_listed(monkeypatch):
    interfaces = {
        "lo": [(socket.AF_INET, "127.0.0.1"), (socket.AF_INET6, "::1")],
        "eth0": [
            (socket.AF_INET, "192.0.2.7"),
            (socket.AF_INET6, "fe80::7%eth0"),
            (psutil.AF_LINK, "02:00:00:00:00:07"),
        ],
        "veth1a2b": [(socket.AF_INET6, "fe80::8%veth1a2b")],
    }
    listed = {
        name: [SimpleNamespace(family=family, address=address) for family, address in entries]
        for name, entries in interfaces.items()
    }
    monkeypatch.setattr(psutil, "net_if_addrs", lambda: listed)

    assert interface_addresses() == ["192.0.2.7", "fe80::7"]
