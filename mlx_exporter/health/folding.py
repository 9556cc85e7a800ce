"""Findings as people read them: what repeats on several devices is said once."""

from collections.abc import Iterable
from typing import NamedTuple

from mlx_exporter.catalogue.finding import Finding

_MOST_ENDINGS = 4


class Folded(NamedTuple):
    # For the check, severity and owner, which all share.
    first: Finding
    # By message.
    findings: dict[str, list[Finding]]
    # Each kind of advice once, with the commands for its first device, so that they can be copied.
    advice: list[str]
    # Of the first few findings.
    until: list[str]

    @property
    def messages(self) -> dict[str, list[str]]:
        """Each different message, with the devices or addresses that it is about."""
        return {text: [f.place for f in own if f.place] for text, own in self.findings.items()}

    @property
    def places(self) -> list[str]:
        return list(dict.fromkeys(place for own in self.messages.values() for place in own))


def fold(findings: Iterable[Finding]) -> list[Folded]:
    """In the order of their first findings."""
    groups: dict[tuple[str, str], list[Finding]] = {}
    for finding in findings:
        groups.setdefault((finding.check, finding.severity), []).append(finding)
    return [_folded(group) for group in groups.values()]


def _folded(group: list[Finding]) -> Folded:
    by_message: dict[str, list[Finding]] = {}
    advice: dict[str, str] = {}
    contexts = set()
    for finding in group:
        # A device's switch port, cable and jobs follow only the first of its messages.
        context = finding.place, finding.cabling, finding.jobs
        text = finding.message if context in contexts else finding.description
        contexts.add(context)
        by_message.setdefault(text, []).append(finding)
        advice.setdefault(_for_any_device(finding), finding.advice)
    until = dict.fromkeys(finding.until for finding in group if finding.until)
    return Folded(group[0], by_message, list(advice.values()), list(until)[:_MOST_ENDINGS])


def _for_any_device(finding: Finding) -> str:
    advice = finding.advice
    for own in filter(None, (finding.device, finding.pci_address)):
        advice = advice.replace(own, "")
    return advice
