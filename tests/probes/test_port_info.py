from contextlib import closing

import pytest

from mlx_exporter.cables.cabling import Cabling
from mlx_exporter.config.host import Collectors, Devices, Expectation
from mlx_exporter.host.reader import HostReader
from mlx_exporter.probes.responder import port_infos_of
from tests.host.trees import add_card


def test_the_first_expectation_that_covers_a_device_sets_what_is_due(tmp_path):
    for number in range(2):
        add_card(tmp_path, number)
    expect = Expectation("mlx5_0", rate_gbps=400), Expectation(rate_gbps=800)

    with closing(HostReader(tmp_path, Devices(), Collectors())) as reader:
        ports = port_infos_of(reader.read(), Cabling(), (), expect)

    ratios = [port.due_bytes_per_second / port.end.data_bytes_per_second for port in ports]
    assert ratios == pytest.approx([1, 2])
