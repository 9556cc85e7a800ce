"""The manual agrees with the product. Run with UPDATE_GOLDEN=1 to write docs/metrics.md anew."""

import asyncio
import os
import re
from collections import Counter
from contextlib import closing
from types import SimpleNamespace

import pytest
from prometheus_client import generate_latest
from prometheus_client.parser import text_string_to_metric_families

from alerts.config_tables import config_tables
from mlx_exporter.cables.cabling import Cabling, Flaw
from mlx_exporter.config.attribution import Jobs
from mlx_exporter.config.load import load
from mlx_exporter.config.schema import Config
from mlx_exporter.config.values import Duration
from mlx_exporter.jobs.usage import Job, JobInterval, Usage
from mlx_exporter.metrics import cables
from mlx_exporter.metrics.ethtool import STATISTICS, EthtoolCollector
from mlx_exporter.metrics.jobs import JobCollector, QueuePairCollector
from mlx_exporter.metrics.probes import ProbeCollector
from mlx_exporter.metrics.process import ProcessCollector
from tests.health.simulation import Host, SetClock
from tests.logs.parse.samples import perftest
from tests.probes.rig import Rig, probe
from tests.support.exporter import MLX_EXPORTER
from tests.support.paths import FIXTURES, ROOT
from tests.support.surveys import link, save
from tests.support.tools import run_forked

TABLE = "| Metric | Labels | Meaning |\n|---|---|---|\n"


def test_a_key_with_no_meaning_is_refused():
    class Larger(Config, frozen=True):
        colour: str = "red"

    with pytest.raises(ValueError, match=r"MEANINGS lacks: colour$"):
        config_tables(Larger)


def test_words_for_a_default_that_the_schema_has_are_refused():
    class Named(Config, frozen=True):
        hostname: str = "node17"

    with pytest.raises(ValueError, match=r"default is not None: hostname$"):
        config_tables(Named)


def test_the_tables_follow_the_schemas_defaults_without_rounding():
    class Slower(Jobs, frozen=True):
        interval: Duration = Duration(90)

    class Changed(Config, frozen=True):
        jobs: Slower = Slower()

    parts, _ = config_tables(Changed)

    assert "| `interval`, `keep_for` | `90s`, `10m` |" in parts["others"]


@pytest.mark.parametrize(
    "page",
    "cables configuration host large-fleets logs new-rack probes settings slurm".split(),
)
def test_the_examples_are_valid(tmp_path, page):
    examples = re.findall(r"```yaml\n(.*?)```", (ROOT / f"docs/{page}.md").read_text(), re.DOTALL)
    examples = [example for example in examples if "scrape_configs:" not in example]
    assert examples
    for example in examples:
        (tmp_path / "example.yml").write_text(example)
        assert load(tmp_path / "example.yml", Config) != Config()


def test_the_manuals_example_is_what_decode_prints():
    shown = re.findall(
        r"\$ mlx-exporter decode.*?\n(.*?)\nEOF\n(.*?)```",
        (ROOT / "docs/job-died.md").read_text(),
        re.DOTALL,
    )
    ((log, output),) = shown

    printed = " ".join(run_forked(MLX_EXPORTER, "decode", input=log).stdout.split())

    assert [
        line
        for line in output.splitlines()
        if line != "..." and " ".join(line.split()) not in printed
    ] == []


def excess_of_a_link(folder):
    """These take several readings, and the golden scrape has one."""
    config = Config(**save(folder.with_name("survey.json"), link(0, seen_at=1)))
    with closing(Host(folder, SetClock(), config=config)) as host:
        host.health()
        host.grow(0, "link_downed", 3)
        for words in ["repaired"], ["maintenance", "--for", "1h", "mlx5_1/1"]:
            host.health()
            host.command(*words)
        host.grow(0, "link_downed", 3)
        host.fail_job(perftest(12))
        kinds = "mlx_link_", "mlx_maintenance_", "mlx_port_failed_", "mlx_job_last_"
        own = [family for family in host.families() if family.name.startswith(kinds)]
    return generate_latest(SimpleNamespace(collect=lambda: own)).decode()


def metrics_of_trouble():
    """Of jobs and the survey. The golden scrape has those of a good day."""
    job = Job("slurm", "7002", "research", "train-0")
    usage = Usage({"mlx5_0": [JobInterval(job, 1, 2)]}, problems={"no_netlink"})
    watch = SimpleNamespace(stuck=[("mlx5_0", job, 1)], listings={("mlx5_0", "ok"): 1})
    yield from JobCollector(
        SimpleNamespace(usage=usage), SimpleNamespace(blind_spots=set()), 1
    ).collect()
    yield from QueuePairCollector(watch, 1).collect()
    yield from cables.metrics(Cabling(flaw=Flaw("missing", "")))


def test_the_list_of_metrics_is_that_of_a_scrape(tmp_path, monkeypatch):
    rig = Rig(tmp_path, monkeypatch)
    probes = probe("a", peer_device="mlx5_1"), probe("b", test="write_lat"), probe("c")
    scheduler = rig.scheduler(*probes)
    captures = "ok-write_bw-gbit-duration", "ok-write_lat-iters", "fail-read_bw-size-mismatch"
    for chosen, capture in zip(probes, captures, strict=True):
        rig.play(f"4.5-0.17/{capture}")
        asyncio.run(scheduler.run_once(chosen))
    names = [
        f"{side}_prio3_{name}" for side in ("rx", "tx") for name in ("pause", "pause_duration")
    ]
    names += ["rx_prio3_discards", *(s.pattern for s in STATISTICS if s.pattern.isidentifier())]
    poller = SimpleNamespace(readings=[("mlx5_0", "eth0", dict.fromkeys(names, 0))])
    others = (
        ProbeCollector(scheduler, Counter({200: 0})),
        EthtoolCollector(poller),
        ProcessCollector(0),
        SimpleNamespace(collect=metrics_of_trouble),
    )
    text = (FIXTURES / "scrape.txt").read_text() + b"".join(map(generate_latest, others)).decode()

    text += excess_of_a_link(tmp_path / "host")

    by_name = {}
    for family in text_string_to_metric_families(text):
        labels = ", ".join(sorted({name for sample in family.samples for name in sample.labels}))
        name = family.samples[0].name
        by_name[name] = f"| `{name}` | {labels} | {family.documentation} |\n"
    rows = "".join(by_name.values())
    page = ROOT / "docs" / "metrics.md"
    expected = page.read_text().partition(TABLE)[0] + TABLE + rows
    if os.environ.get("UPDATE_GOLDEN"):
        page.write_text(expected)
    assert page.read_text() == expected
