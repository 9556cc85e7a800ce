"""Families built from a table: a name, a help text, and where each subject keeps its value."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeVar

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric, Sample

T = TypeVar("T")
Labels = dict[str, str]
Row = tuple[str, str, Callable[[T], float | None]]


def families(rows: Iterable[Row[T]], subjects: Sequence[tuple[Labels, T]]) -> Iterator[Metric]:
    for name, help_text, value_of in rows if subjects else ():
        yield family(name, help_text, ((labels, value_of(subject)) for labels, subject in subjects))


def family(name: str, help_text: str, samples: Iterable[tuple[Labels, float | None]]) -> Metric:
    """A counter if the name ends in `_total`, or else a gauge. A value of None gives no sample."""
    kind = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
    result = kind(name, help_text)
    result.samples = [Sample(name, labels, value) for labels, value in samples if value is not None]
    return result


def info(name: str, help_text: str, label_sets: Iterable[dict[str, object]]) -> Metric:
    """A gauge of 1 for each distinct label set. Labels with no value are left out."""
    known = (
        tuple(
            (key, printable(str(value))) for key, value in labels.items() if value not in (None, "")
        )
        for labels in label_sets
    )
    return family(name, help_text, ((dict(labels), 1) for labels in dict.fromkeys(known)))


def printable(text: str) -> str:
    """Escape bytes that are not UTF-8, as in a file name. One would fail the whole scrape."""
    return text.encode(errors="surrogateescape").decode(errors="backslashreplace")
