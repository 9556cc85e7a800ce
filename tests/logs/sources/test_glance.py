import os

import pytest

from mlx_exporter.logs.sources.files import glance
from mlx_exporter.logs.sources.files.content import key_of, signature_of
from mlx_exporter.logs.sources.positions import Cursor


@pytest.mark.parametrize(
    ("kind", "is_watched", "unnoticed_looks"),
    [("ext4", True, 5), ("ext4", False, 0), ("nfs4", True, 0), ("lustre", True, 0)],
)
def test_only_a_watched_file_on_a_local_disk_is_looked_at_less_often(
    log, tmp_path, monkeypatch, kind, is_watched, unnoticed_looks
):
    log.touch()
    status, mounts = log.stat(), tmp_path / "mountinfo"
    device = f"{os.major(status.st_dev)}:{os.minor(status.st_dev)}"
    mounts.write_text(f"32 2 {device} / /xfs rw shared:1 - {kind} source rw\n")
    monkeypatch.setattr(glance, "_MOUNTS", mounts)
    cursors = [Cursor(key_of(status), str(log), str(log), seen=signature_of(status))]
    looking = glance.Glance(None, lambda _key: is_watched)
    assert looking.is_unchanged(cursors, {})

    log.write_text("more\n")

    assert [looking.is_unchanged(cursors, {}) for _ in range(6)].index(False) == unnoticed_looks
