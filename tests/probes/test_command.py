import pytest

from mlx_exporter.config.probes import split_address
from mlx_exporter.config.values import Duration
from mlx_exporter.probes.perftest import client_arguments, server_arguments
from tests.probes.rig import probe


def command_lines(chosen, address="127.0.0.1", version=(6, 6)):
    server = server_arguments(chosen.workload, chosen.far, address, 18600, version)
    return " ".join(server), " ".join(
        client_arguments(chosen.workload, chosen.near, address, 18600)
    )


@pytest.mark.parametrize(
    ("options", "shared"),
    [
        ({}, "-s 65536 -q 4 -D 5 --report_gbit"),
        ({"timeout": 8}, "-s 65536 -q 4 -D 2 --report_gbit"),
        ({"size": 8, "queue_pairs": 1, "bidirectional": True}, "-s 8 -q 1 -D 5 --report_gbit -b"),
        ({"test": "read_lat"}, "-s 2 -n 1000"),
        (
            {"test": "read_lat", "traffic_class": 106, "service_level": 3},
            "-s 2 -n 1000 --tclass=106 --sl=3",
        ),
    ],
)
def test_the_two_sides_differ_only_in_device_and_address(options, shared):
    assert command_lines(probe(peer_device="mlx5_1", **options)) == (
        f"-d mlx5_1 -i 1 -p 18600 -F {shared}",
        f"-d mlx5_0 -i 1 -p 18600 -F {shared} 127.0.0.1",
    )


def test_each_end_has_its_own_port_and_gpu():
    server, client = command_lines(
        probe(peer_port=2, cuda_device=3, cuda_dmabuf=True), "::1", (6, 29)
    )

    assert server.startswith("-d mlx5_0 -i 2 ")
    assert server.endswith("--report_gbit --ipv6-addr --bind_source_ip=::1")
    assert client.endswith("--use_cuda=3 --use_cuda_dmabuf --ipv6-addr ::1")


@pytest.mark.parametrize(
    ("peer", "address"),
    [("node18", ("node18", 19683)), ("node18:9", ("node18", 9)), ("[::1]", ("::1", 19683))],
)
def test_a_peers_address(peer, address):
    assert split_address(peer) == address


@pytest.mark.parametrize(
    ("options", "fix"),
    [
        ({"timeout": 10, "duration": Duration(10)}, "raise timeout or lower duration"),
        ({"test": "send_lat", "duration": Duration(1)}, "duration does not apply"),
        ({"test": "send_lat", "bidirectional": True}, "one direction"),
        ({"max_latency_us": 2}, "max_latency_us does not apply"),
        ({"test": "write_lat", "cuda_device": 0}, "use read_lat"),
        ({"size": 2**23, "queue_pairs": 64}, "above 64 MiB"),
        ({"gid_subnet": "everything"}, "no subnet"),
        ({"peer": "node18:99999"}, "no valid port"),
    ],
)
def test_a_probe_that_cannot_work_is_refused(options, fix):
    with pytest.raises(ValueError, match=fix):
        probe(**options)
