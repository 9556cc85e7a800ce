"""What `sweep --format json` prints."""

from mlx_exporter.cli.probe import report as probe_report
from mlx_exporter.probes.sweep.record import Record, Trial
from mlx_exporter.probes.sweep.verdicts import Conclusion, Judgement


def as_json(record: Record, conclusion: Conclusion) -> dict[str, object]:
    return {
        "complete": record.is_complete,
        "rounds": record.rounds,
        "adapters": [_adapter(judgement) for judgement in conclusion.judgements],
        "outages": [
            {"kind": outage.kind, "name": outage.name, "adapters": [*map(_place, outage.members)]}
            for outage in conclusion.outages
        ],
        "pairs": [_pair(trial) for trial in record.trials],
    }


def _place(judgement: Judgement) -> dict[str, object]:
    device, port = judgement.rail or (None, None)
    return {"host": judgement.host, "device": device, "port": port}


def _adapter(judgement: Judgement) -> dict[str, object]:
    offer = judgement.offer
    return {
        **_place(judgement),
        "verdict": judgement.verdict,
        "explanation": judgement.explanation,
        "example": judgement.example and _pair(judgement.example),
        "links": [
            {
                "switch": link.neighbor and link.neighbor.switch,
                "switch_id": link.neighbor and link.neighbor.switch_id,
                "switch_port": link.neighbor and link.neighbor.switch_port,
                "serial_number": link.cable and link.cable.serial_number,
            }
            for link in (offer.links if offer else ())
        ],
        "findings": [finding.as_json() for finding in (offer.findings if offer else ())],
    }


def _pair(trial: Trial) -> dict[str, object]:
    told = probe_report.as_json(trial.probe, trial.result)
    del told["probe"], told["peer"], told["last_words"]
    client, server = trial.pair
    place = {"client": client.host, "server": server.host, "port": client.rail.port}
    return {"round": trial.round, **place, **told}
