"""Rules read only what the exporter emits. A scenario cannot show this: it invents its input."""

import asyncio
import re
from collections import defaultdict
from contextlib import closing
from types import SimpleNamespace
from typing import get_args

import pytest
from prometheus_client.parser import text_string_to_metric_families

from mlx_exporter.cables.cabling import Cabling, Flaw, Survey
from mlx_exporter.catalogue.advice import BY_STATUS
from mlx_exporter.catalogue.checks import CHECKS, COMMON_LABELS
from mlx_exporter.catalogue.events import EVENTS
from mlx_exporter.catalogue.finding import SEVERITIES
from mlx_exporter.catalogue.probe_failures import Reason
from mlx_exporter.catalogue.setup import BY_FAILURE
from mlx_exporter.catalogue.terms import OWNERS
from mlx_exporter.config.schema import Config
from mlx_exporter.counting.recorder import DROP_REASONS
from mlx_exporter.jobs.usage import Job, JobInterval, Stuck, Usage
from mlx_exporter.logs.sources.base import Problem
from mlx_exporter.metrics import cables
from mlx_exporter.metrics.jobs import JobCollector, QueuePairCollector
from mlx_exporter.metrics.probes import ProbeCollector
from tests.alerts.rules import RULES, each_alert, selectors
from tests.alerts.scenarios import FINDING
from tests.health.simulation import Host, SetClock
from tests.logs.parse.samples import perftest
from tests.probes.rig import Rig, probe
from tests.support.paths import FIXTURES
from tests.support.surveys import link, save

# The golden scrape has no central source.
CENTRAL = """mlx_cqe_errors_total mlx_cqe_last_error_timestamp_seconds
    mlx_cqe_peer_last_error_timestamp_seconds mlx_nic_last_event_timestamp_seconds
    mlx_setup_last_failure_timestamp_seconds""".split()
VALUES = {
    "check": set(CHECKS),
    "event": set(EVENTS),
    "failure": set(BY_FAILURE),
    "level": set(SEVERITIES),
    "owner": set(OWNERS),
    "problem": set(get_args(Problem)),
    "reason": {*Reason, *DROP_REASONS},
    "status": {*BY_STATUS, "unknown"},
}


def attribution():
    """What the golden scrape lacks: a pod, a bond's member, and whatever shows only in trouble."""
    job = Job("slurm", "7002", "research", "train-0")
    usage = Usage({"mlx5_0": [JobInterval(job, 0, 1)]}, problems=frozenset({"stalled"}))
    yield from JobCollector(
        SimpleNamespace(usage=usage), SimpleNamespace(blind_spots=frozenset()), 1
    ).collect()
    watch = SimpleNamespace(stuck=[Stuck("mlx5_0", job, 1)], listings={})
    yield from QueuePairCollector(watch, 1).collect()
    links = {"mlx5_0": [link(0, member="eth0")]}
    yield from cables.metrics(Cabling(Survey(1, 1), Flaw("stale", ""), links))


def flapping(folder):
    """The golden scrape is of one reading, in which nothing has grown."""
    config = Config(**save(folder / "survey.json", link(1, seen_at=1)))
    with closing(Host(folder, SetClock(), config=config)) as host:
        for drops in 0, 3:
            host.clock.now += 15
            host.grow(1, "link_downed", drops)
            host.statistics = {"link_down_events_phy": drops}
            yield from host.samples()
        for words in ["repaired"], ["maintenance", "--for", "1h", "mlx5_0/1"]:
            host.command(*words)
        host.drop(0)
        host.grow(1, "link_downed", 3)
        host.fail_job(perftest(12))
        yield from host.samples()


@pytest.fixture(scope="module")
def emitted(tmp_path_factory):
    """The labels of each metric."""
    families = list(text_string_to_metric_families((FIXTURES / "scrape.txt").read_text()))
    families += attribution()
    with pytest.MonkeyPatch.context() as monkeypatch:
        rig = Rig(tmp_path_factory.mktemp("probes"), monkeypatch)
        scheduler = rig.scheduler(probe())
        for recordings in (), ("4.5-0.17/fail-write_bw-drop-from-start",):
            rig.play(*recordings)
            asyncio.run(scheduler.run_once(probe()))
            families += ProbeCollector(scheduler).collect()
    labels = defaultdict(lambda: {"job", "instance"}, up={"job", "instance"})
    samples = [sample for family in families for sample in family.samples]
    for sample in *samples, *flapping(tmp_path_factory.mktemp("host")):
        labels[sample.name] |= sample.labels.keys()
    assert labels[FINDING] >= set(COMMON_LABELS)
    labels[FINDING].update(*(check.details for check in CHECKS.values()))
    for name in labels.keys() & CENTRAL:
        labels[name].add("origin_host")
    return dict(labels)


def within_reach(rule, emitted):
    """The labels of all that a rule reads, directly or through others, and those that they add."""
    labels, seen, waiting = set(), set(), [rule]
    for own in waiting:
        labels |= {*own.get("labels", ()), *re.findall(r'"(\w+)", "[^"]*", "\w*", "', own["expr"])}
        labels |= {*re.findall(r'count_values without \(\) \("(\w+)"', own["expr"])}
        for name in {selector.name for selector in selectors(own["expr"])} - seen:
            seen.add(name)
            if ":" in name:
                [recording] = [r for r in RULES if r.get("record") == name]
                waiting.append(recording)
            else:
                labels |= emitted[name]
    return labels


@pytest.mark.parametrize("rule", RULES, ids=lambda rule: rule.get("alert") or rule["record"])
def test_rule_uses_only_real_metrics_labels_and_values(rule, emitted):
    labels = within_reach(rule, emitted)
    lists = re.findall(r"\b(?:by|without|on|ignoring|group_left) \((.*?)\)", rule["expr"])
    # The shared templates fall back on `instance` where there is no central source.
    text = str(rule.get("annotations")).replace("or $labels.origin_host $labels.instance", "")
    templated = re.findall(r"\$labels\.(\w+)", text)

    assert selectors(rule["expr"]) or rule["record"] == "mlx:site:info"
    assert {*re.findall(r"\w+", " ".join(lists)), *templated} <= labels
    for selector in selectors(rule["expr"]):
        for matcher in selector.matchers.matchers:
            assert matcher.name in emitted.get(selector.name, labels) - {"job"}
            if matcher.name in VALUES:
                assert set(matcher.value.split("|")) <= {"", *VALUES[matcher.name]}


@each_alert
def test_templates_query_only_real_metrics_and_labels(alert, emitted):
    """A query that finds nothing leaves its words out, and nobody notices."""
    text = " ".join(alert["annotations"].values())
    names = set(re.findall(r"\bmlx[_:][\w:]+", text))
    labels = {"runbooks", "grafana"}
    for name in names:
        labels |= within_reach({"expr": name}, emitted)

    assert {*re.findall(r'(?:\.Labels\.|[lL]abel "|[{,](?=\w+=))(\w+)', text)} <= labels
