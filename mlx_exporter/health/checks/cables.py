"""What the survey could not find out, and lanes whose light is outside their module's limits."""

from collections.abc import Iterator

from mlx_exporter.cables.cabling import Link, Signal
from mlx_exporter.catalogue.finding import Finding, Severity
from mlx_exporter.health.checks.about import about
from mlx_exporter.host.snapshot import Device, Snapshot

_VERBS = {"rx": "receives", "tx": "sends"}


def check(snapshot: Snapshot) -> Iterator[Finding]:
    if flaw := snapshot.cabling.flaw:
        advice = "See why its timer does not write it: `systemctl status mlx-exporter-survey`."
        yield Finding("survey_unusable", "info", flaw.message, advice)
    survey = None if flaw else snapshot.cabling.survey
    for refusal in survey.refusals if survey else ():
        if refusal.device:  # A tool that is not installed is the site's choice.
            message = f"The survey lacks what {refusal.tool} would tell: {refusal.message}."
            advice = "Ask again: `sudo mlx-exporter survey --retry`."
            yield Finding("survey_incomplete", "info", message, advice, refusal.device)
    for device in snapshot.devices:
        for link in snapshot.cabling.links.get(device.name, ()):
            # Without a link, a module is dark whether or not anything is wrong with it.
            if link.signal and link.signal.is_up:
                yield from _lanes(device, link, link.signal)


def _lanes(device: Device, link: Link, signal: Signal) -> Iterator[Finding]:
    sentences, is_in_use = [], False
    where = link.member or f"port {link.port}"
    for side, light in signal.lights().items():
        outside = light.outside_limits()
        # A link that is narrower than its module leaves some lanes dark, and nothing says which.
        is_in_use |= len(outside) > max(len(light.lanes) - (signal.width or len(light.lanes)), 0)
        sentences += [
            f"Lane {lane} of {where} {_VERBS[side]} {dbm:g} dBm, outside its module's limits of "
            f"{light.low:g} to {light.high:g}."
            for lane, dbm in outside.items()
        ]
    if sentences:
        severity: Severity = "warning" if is_in_use else "info"
        if not is_in_use:
            sentences.append(f"The link is {signal.width} lanes wide, so it may not use that.")
        advice = (
            "Clean and reseat both ends of the fibre. If that does not help, swap the transceiver "
            "that sends that lane. Then read it again: `sudo mlx-exporter survey`."
        )
        yield about(device, "lane_light", severity, " ".join(sentences), advice)
