"""What counts as one error."""

import pytest

from mlx_exporter.logs.parse.fault import Fault
from mlx_exporter.logs.parse.limits import WINDOW_BYTES
from mlx_exporter.logs.parse.scanner import Scanner
from mlx_exporter.logs.parse.times import WriteTime
from tests.logs.parse.samples import (
    behind,
    dump,
    echo,
    errors,
    kernel_dump,
    lines,
    nccl,
    nvme,
    perftest,
)

BEYOND_THE_WINDOW = ["step done"] * (WINDOW_BYTES // 10 + 1)
UCX = "send completion with error: remote access error qpn {:#x} wrid 0x1 vendor_err 0x88"
UMR = "{}:mlx5_ib_post_send_wait:9:(pid 7): reg umr failed (10)"
at = "Jan  5 {}:00 node1 app: ".format


@pytest.mark.parametrize(
    ("parts", "count"),
    [
        pytest.param([dump(), nccl()], 1, id="dump then line"),
        pytest.param([nccl(), dump()], 1, id="line then dump"),
        pytest.param([dump()[:2], nccl(), dump()[2:]], 1, id="line inside dump"),
        pytest.param([dump(), nccl(), nccl()], 2, id="one to one"),
        pytest.param([dump(), dump(), nccl()], 2, id="two dumps, one line"),
        pytest.param([perftest(), perftest()], 2, id="one producer"),
        pytest.param([perftest(), nccl()], 2, id="unrelated consumers"),
        pytest.param([dump(), perftest(), nccl()], 2, id="a dump has one consumer"),
        pytest.param([dump(), nccl(12, 129)], 2, id="other status"),
        pytest.param([dump(), nccl(10, 137)], 2, id="other vendor syndrome"),
        pytest.param([dump(qp=5), UCX.format(5)], 1, id="same QP"),
        pytest.param([dump(qp=5), UCX.format(6)], 2, id="other QP"),
        pytest.param([kernel_dump(), nvme()], 1, id="kernel"),
        pytest.param([kernel_dump(), nccl()], 2, id="the kernel never dumps for a program"),
        pytest.param([dump(), BEYOND_THE_WINDOW, nccl()], 2, id="too far"),
        pytest.param([dump(), BEYOND_THE_WINDOW[:-100], nccl()], 1, id="just near enough"),
        pytest.param([kernel_dump("mlx5_0"), UMR.format("mlx5_0")], 1, id="same device"),
        pytest.param([kernel_dump("mlx5_0"), UMR.format("mlx5_1")], 2, id="other device"),
        pytest.param([behind(at("10:00"), kernel_dump()), at("10:01") + nvme()], 1, id="in time"),
        pytest.param([behind(at("10:00"), kernel_dump()), at("10:02") + nvme()], 2, id="too late"),
        pytest.param([behind(at("10:00"), dump()), at("10:11") + nccl()], 1, id="buffered"),
        pytest.param([behind(at("10:00"), dump()), at("10:16") + nccl()], 2, id="another run"),
        pytest.param([dump("p" * 39), nccl(host="p" * 50)], 1, id="a name cut short"),
        pytest.param([behind("a1: ", dump()), "b1: " + perftest()], 2, id="other host"),
        pytest.param([behind("A1.example.org: ", dump()), "a1: " + perftest()], 1, id="short name"),
        pytest.param([behind("a1: ", dump("pod-7")), nccl(host="pod-7")], 1, id="unknown host"),
        pytest.param([dump("a1"), nccl(host="b1")], 2, id="programs name other hosts"),
        pytest.param([behind(" 3: ", dump()), " 4: " + perftest()], 2, id="other rank"),
        pytest.param(
            [behind("[1,3]<stderr>:", dump()), "[1,3]<stdout>:" + nccl()], 1, id="same rank"
        ),
        pytest.param([nccl(), echo(), echo()], 1, id="echoes"),
        pytest.param([nccl(), BEYOND_THE_WINDOW, echo()], 1, id="late echo"),
        pytest.param([echo(), echo()], 1, id="echoes with no original"),
        pytest.param([echo(), nccl()], 1, id="buffered original"),
        pytest.param([echo(), nccl(), nccl()], 2, id="an echo stands for one original"),
        pytest.param([nccl(), nccl(), echo()], 2, id="equal originals"),
        pytest.param([nccl(), echo(port=4001)], 2, id="echo of something else"),
        pytest.param([behind("a1: ", echo()), behind("b1: ", echo())], 2, id="two hosts' echoes"),
        pytest.param([echo()[1], echo()[1]], 2, id="equal lines with their prefix cut away"),
    ],
)
def test_count(parts, count):
    assert len(errors(lines(*parts))) == count


def test_each_line_adds_what_it_knows():
    (error,) = errors(lines(dump(qp=7), nccl(hca="mlx5_3")))

    assert (error.producer, error.device, error.peer) == ("nccl", "mlx5_3", "192.0.2.8")
    assert (error.qp_number, error.operation, error.line) == (7, "rdma_read", 1)


def test_partners_pair_up_in_order():
    text = lines(dump(qp=1), dump(qp=2), nccl(hca="mlx5_1"), nccl(hca="mlx5_2"))

    assert [(e.qp_number, e.device) for e in errors(text)] == [(1, "mlx5_1"), (2, "mlx5_2")]


def test_a_line_with_no_host_goes_to_the_nearest_hosts_dump():
    text = lines(dump("a1"), dump("b1"), perftest())

    assert [(e.host, e.producer) for e in errors(text)] == [("a1", "libmlx5"), ("b1", "perftest")]


def test_a_whole_job_that_dumps_before_it_logs():
    hosts = [f"n{number}" for number in range(500)]
    text = lines(*(dump(host) for host in hosts), *(nccl(host=host) for host in hosts))

    assert [(e.host, e.producer) for e in errors(text)] == [(host, "nccl") for host in hosts]


def test_a_partner_that_comes_after_release_is_absorbed():
    scanner = Scanner()
    assert scanner.feed(lines(dump()).encode()) == []
    assert [type(found) for found in scanner.release(scanner.offset)] == [Fault]

    assert scanner.feed(lines(nccl()).encode()) + scanner.finish() == []


@pytest.mark.parametrize(("seconds", "count"), [(1, 1), (20 * 86400, 2)])
def test_lines_with_no_time_go_by_when_they_were_written(seconds, count):
    scanner = Scanner()
    scanner.feed(lines(kernel_dump()).encode(), WriteTime(1000, None))
    scanner.feed(lines(nvme()).encode(), WriteTime(1000 + seconds, None))

    assert len(scanner.finish()) == count


def test_a_detail_stays_with_its_own_host():
    error = "[{}:7:0:7] Remote access on mlx5_0:1/IB (synd 0x13 vend 0x88 hw_synd 0/0)".format
    detail = "[a1:7:0:7] RC QP 0x55 wqe[9]: RDMA_READ s-- [rqpn 0x1 dlid=7]"

    found = errors(lines(error("a1"), error("b1"), detail))

    assert [(e.host, e.qp_number) for e in found] == [("a1", 0x55), ("b1", None)]


def test_what_can_no_longer_merge_is_forgotten():
    scanner = Scanner()

    scanner.feed(lines(dump(), BEYOND_THE_WINDOW).encode())

    assert scanner.size_bytes == 0
