"""Findings as people read them: what repeats on several devices is said once."""

from collections.abc import Iterable
from typing import NamedTuple

from mlx_exporter.catalogue.finding import Finding


class Folded(NamedTuple):
    # For the check, severity and owner, which all share.
    first: Finding
    # Each different message, with the devices or addresses that it is about.
    messages: dict[str, list[str]]
    advice: list[str]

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
    messages: dict[str, list[str]] = {}
    advice: dict[str, list[str]] = {}
    contexts = set()
    for finding in group:
        # A device's switch port, cable and jobs follow only the first of its messages.
        context = finding.place, finding.cabling, finding.jobs
        text = finding.message if context in contexts else finding.description
        contexts.add(context)
        messages.setdefault(text, []).extend(filter(None, [finding.place]))
        advice.setdefault(_for_any_device(finding), []).append(finding.advice)
    return Folded(
        group[0], messages, [own[0] if len(set(own)) == 1 else text for text, own in advice.items()]
    )


def _for_any_device(finding: Finding) -> str:
    advice = finding.advice
    for own, word in (finding.device, "DEVICE"), (finding.pci_address, "ADDRESS"):
        advice = advice.replace(own, word) if own else advice
    return advice
