"""What the survey could not find out, and lanes whose light is outside their module's limits."""

from collections.abc import Iterator

from mlx_exporter.cables.cabling import Link, Signal
from mlx_exporter.health.observation import Observation, Problem, Where
from mlx_exporter.host.snapshot import Device

_VERBS = {"rx": "receives", "tx": "sends"}


def survey_unusable(seen: Observation) -> Iterator[Problem]:
    if flaw := seen.cabling.flaw:
        yield Problem("info", flaw.message, details={"problem": flaw.problem})


def survey_incomplete(seen: Observation) -> Iterator[Problem]:
    survey = None if seen.cabling.flaw else seen.cabling.survey
    for refusal in survey.refusals if survey else ():
        if refusal.device:  # A tool that is not installed is the site's choice.
            message = f"The survey lacks what {refusal.tool} would tell: {refusal.message}."
            yield Problem("info", message, Where(refusal.device))


def lane_light(seen: Observation) -> Iterator[Problem]:
    for device in seen.snapshot.devices:
        for link in seen.cabling.links.get(device.name, ()):
            # Without a link, a module is dark whether or not anything is wrong with it.
            if link.signal and link.signal.is_up:
                yield from _lanes(device, link, link.signal)


def _lanes(device: Device, link: Link, signal: Signal) -> Iterator[Problem]:
    sentences, is_in_use = [], False
    place = link.member or f"port {link.port}"
    for side, light in signal.lights().items():
        outside = light.outside_limits()
        # A link that is narrower than its module leaves some lanes dark, and nothing says which.
        is_in_use |= len(outside) > max(len(light.lanes) - (signal.width or len(light.lanes)), 0)
        sentences += [
            f"Lane {lane} of {place} {_VERBS[side]} {dbm:g} dBm, outside its module's limits of "
            f"{light.low:g} to {light.high:g}."
            for lane, dbm in outside.items()
        ]
    if sentences:
        if not is_in_use:
            sentences.append(f"The link is {signal.width} lanes wide, so it may not use that.")
        yield Problem(
            "warning" if is_in_use else "info",
            " ".join(sentences),
            Where(device.name, device.facts.pci_address, link.port),
            {"netdev": link.member} if link.member else {},
        )
