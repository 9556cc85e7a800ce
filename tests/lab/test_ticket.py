"""The bundle's lines from a real /dev/kmsg."""

from tests.cli.test_ticket import unpacked
from tests.lab.test_kernel_log import printk
from tests.support.exporter import MLX_EXPORTER
from tests.support.tools import run, run_forked


def test_the_bundle_has_the_kernels_own_lines_and_none_that_a_program_wrote(tmp_path):
    run("rdma", "link", "add", "ticket0", "type", "rxe", "netdev", "lo")
    try:
        printk("infiniband ticket0: written by a program", priority=3)
        run_forked(MLX_EXPORTER, "ticket", "ticket0", "--bundle", tmp_path / "a.tgz")
    finally:
        run("rdma", "link", "delete", "ticket0")

    lines = unpacked(tmp_path / "a.tgz")["kernel.log"]
    assert "infiniband ticket0: added lo" in lines
    assert "by a program" not in lines
