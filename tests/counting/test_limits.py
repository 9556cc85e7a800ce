"""No log can take more than its share."""

from tests.host.trees import add_device
from tests.logs.parse.samples import dump, lines, nccl
from tests.logs.sources.logs import ERRORS, record
from tests.support.exporter import append, following


def test_junk_devices_are_counted_as_other_and_crowd_out_no_real_one(tmp_path, start_exporter):
    add_device(tmp_path / "sys", "mlx5_0")
    exporter = start_exporter(following(tmp_path / "*.log"), sysfs=tmp_path / "sys")

    append(tmp_path / "a.log", b"".join(map(record, range(5000))))
    append(tmp_path / "a.log", lines(nccl(hca="mlx5_0")))

    scrape = exporter.wait_for_total(ERRORS, 5001)
    assert len(scrape.samples(ERRORS)) <= 2000
    assert scrape.value(ERRORS, device="mlx5_0", vendor_syndrome="0x88") == 1
    assert scrape.value(ERRORS, device="other", status="retry_exc_err", owner="fabric") == 3500
    assert scrape.value("mlx_log_series_overflow_total") == 3500


def test_a_real_device_keeps_its_name_past_the_limit(tmp_path, start_exporter):
    add_device(tmp_path / "sys", "mlx5_0")
    config = {**following(tmp_path / "*.log"), "max_error_series": 10}
    exporter = start_exporter(config, sysfs=tmp_path / "sys")

    append(tmp_path / "a.log", lines([nccl(12, vendor) for vendor in range(100)]))

    scrape = exporter.wait_for_total(ERRORS, 100, device="mlx5_0")
    assert scrape.value(ERRORS, vendor_syndrome="other") == 90


def test_open_dumps_beyond_the_limit_are_counted_as_dropped(tmp_path, start_exporter):
    exporter = start_exporter(following(tmp_path / "*.log"))

    append(tmp_path / "a.log", lines(dump()[:1] * 1256))

    exporter.wait_for_total("mlx_log_dropped_total", 1000, reason="incomplete_dump")
