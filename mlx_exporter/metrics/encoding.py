"""Encodes scrapes with prometheus-client, which is spared the names and labels that it has seen.

Sorting and escaping them is half of a scrape's cost, and from one scrape to the next only the
values change. So the text of each family is kept with its values cut out, and no value is kept.
"""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from prometheus_client.core import Metric
from prometheus_client.utils import floatToGoString

from mlx_exporter.metrics.families import Labels
from mlx_exporter.metrics.scrape import Collector

Encode = Callable[[Collector], bytes]


class _Form(NamedTuple):
    # The family's type, help and label sets. While these stay, so does its text.
    shape: tuple[str, str, list[Labels]]
    # With `%s` for each value.
    text: str


class _Only(NamedTuple):
    families: Iterable[Metric]

    def collect(self) -> Iterable[Metric]:
        return self.families


class Encoder:
    """For one format, one thread, and counters and gauges without timestamps."""

    def __init__(self, encode: Encode) -> None:
        self._encode = encode
        self._end = encode(_Only(())).decode()  # OpenMetrics has a last line.
        self._forms: dict[str, _Form] = {}

    def encode(self, scrape: Collector) -> bytes:
        known, self._forms = self._forms, {}
        parts = []
        for family in scrape.collect():
            shape = family.type, family.documentation, [s.labels for s in family.samples]
            form = known.pop(family.name, None)
            if not form or form.shape != shape:
                form = _Form(shape, self._without_values(family))
            self._forms[family.name] = form
            values = [floatToGoString(s.value) for s in family.samples]  # type: ignore[no-untyped-call]
            parts.append((form.text % tuple(values)).encode())
        return b"".join([*parts, self._end.encode()])

    def _without_values(self, family: Metric) -> str:
        text = self._encode(_Only([family])).decode().removesuffix(self._end).replace("%", "%%")
        # Not splitlines(): of all the line breaks that a label can hold, only \n is escaped.
        lines = text.split("\n")[:-1]
        return "".join(
            f"{line}\n" if line.startswith("#") else f"{line.rpartition(' ')[0]} %s\n"
            for line in lines
        )
