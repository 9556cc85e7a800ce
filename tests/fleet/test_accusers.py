"""Hosts that go by their addresses are told apart."""

from types import SimpleNamespace

from mlx_exporter.fleet.faults import Named, often_named
from mlx_exporter.fleet.hosts import Host


def host(address, failed_jobs):
    accusations = [
        SimpleNamespace(peer="10.0.0.1", host=None, time=0, hpc_job=f"{address}-{job}")
        for job in range(failed_jobs)
    ]
    report = SimpleNamespace(host=address, addresses=[address], time=0, accusations=accusations)
    return Host(address, address, report)


def test_hosts_in_one_network_are_not_one_accuser():
    hosts = [host(f"10.0.0.{n}", 2 if 2 <= n <= 5 else 0) for n in range(1, 21)]
    assert often_named(hosts) == [Named(hosts[0], 8, 4)]
