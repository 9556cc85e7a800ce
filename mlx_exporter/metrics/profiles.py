"""What `collectors.profile` chooses between."""

from collections.abc import Callable
from typing import NamedTuple

from prometheus_client.core import Metric, Sample

from mlx_exporter.metrics import lean


class Profile(NamedTuple):
    # Which of a port's counter files are read.
    needs_file: Callable[[str], bool]
    # Which of a family's samples are shown.
    samples_of: Callable[[Metric], list[Sample]]


PROFILES = {
    "full": Profile(lambda _: True, lambda family: family.samples),
    "lean": Profile(lean.needs_file, lean.samples_of),
}
