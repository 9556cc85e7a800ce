"""Looking up samples in one scrape."""

import re
from collections import Counter, defaultdict

from prometheus_client.parser import text_string_to_metric_families


class Scrape:
    """Keyword arguments select samples by label; labels left out match anything."""

    def __init__(self, text):
        self.text = text
        # Parsing is slow, and most tests poll for one metric.
        self._lines = defaultdict(list)
        for line, name in re.findall(r"(?m)^(([^#{\s]+).*)", text):
            self._lines[name].append(line)

    @property
    def names(self):
        return set(self._lines)

    def samples(self, name, /, **labels):
        families = text_string_to_metric_families("\n".join(self._lines.get(name, ())))
        samples = (sample for family in families for sample in family.samples)
        return [sample for sample in samples if labels.items() <= sample.labels.items()]

    def value(self, name, /, **labels):
        """The value of the one matching sample, or None if there is none."""
        samples = self.samples(name, **labels)
        if len(samples) > 1:
            raise LookupError(f"more than one sample matches: {samples}")
        return samples[0].value if samples else None

    def total(self, name, /, **labels):
        return sum(sample.value for sample in self.samples(name, **labels))

    def sum_by(self, name, /, *keys, **labels):
        """PromQL's `sum by`, as a dict; several keys make tuples."""
        totals = Counter()
        for sample in self.samples(name, **labels):
            group = tuple(sample.labels.get(key) for key in keys)
            totals[group[0] if len(keys) == 1 else group] += sample.value
        return dict(totals)
