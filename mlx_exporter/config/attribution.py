"""The `jobs`, `queue_pairs` and `survey` sections."""

from typing import Annotated

from msgspec import Meta

from mlx_exporter.config.values import Duration, PathText, Section

SURVEY_FILE = "/var/lib/mlx-exporter-survey/survey.json"


class Jobs(Section, frozen=True):
    enabled: bool = True
    interval: Duration = Duration(15)
    # A job that has ended is kept for longer than any page about a link takes to arrive.
    keep_for: Duration = Duration(600)
    max_series: Annotated[int, Meta(ge=1)] = 1000
    pod_directory: PathText = "/var/log/pods"


class QueuePairs(Section, frozen=True):
    enabled: bool = False
    # On mlx5, listing each queue pair costs a firmware command.
    max_listed: Annotated[int, Meta(ge=1)] = 4096


class Surveying(Section, frozen=True):
    node_name_map: PathText | None = None
    timeout: Duration = Duration(15)
    stale_after: Duration = Duration(3600)
