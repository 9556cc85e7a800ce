"""A log gives the same result however it was saved."""

import json

import pytest

from mlx_exporter.cli import main
from tests.logs.parse.samples import lines
from tests.postmortem.logs import kernel, started, timed_out, watchdog, xid

RULE = "-" * 16
STALLED = "mlx5_core 0000:3b:00.0: device's health compromised - reached miss count"
JOB = lines(started(1, 2, 3), timed_out(1, 2), timed_out(3, 2), watchdog(0))
LOGS = {
    "dshbak": {
        "job.out": JOB,
        "all.dmesg": lines(RULE, "n2", RULE, kernel(xid(79)), RULE, "n1", RULE, kernel("ok")),
    },
    "a host's log": {"job.out": lines(watchdog(0)), "n2.log": lines(kernel(STALLED))},
    "torchrun": {
        "job.out": lines(
            "[rank5]: RuntimeError: CUDA error: uncorrectable ECC error encountered",
            ["  host      : n2.example.org", "  rank      : 5 (local_rank: 1)"],
        )
    },
    "perftest": {"job.out": lines(" 65536  1000  92.10  92.00  0.175", "-" * 87)},
}
FORMS = {
    "CR": lambda text: text.replace("\n", "\r"),
    "CRLF": lambda text: text.replace("\n", "\r\n"),
    "BOM": lambda text: "\ufeff" + text,
    "trailing spaces": lambda text: text.replace("\n", " \n"),
    "no last line end": lambda text: text.removesuffix("\n"),
    "colour": lambda text: lines([f"\x1b[94m{line}\x1b[0m" for line in text.splitlines()]),
    "word processor": lambda text: text.replace("'", "\u2019").replace(" - ", " \u2013 "),
}


@pytest.fixture
def results(tmp_path_factory, capsys):
    def results(files):
        folder = tmp_path_factory.mktemp("logs")
        for name, text in files.items():
            (folder / name).write_bytes(text.encode())
        main(["decode", "--all", "--format", "json", str(folder)])
        faults = [json.loads(line) for line in capsys.readouterr().out.splitlines()]
        main(["postmortem", "--format", "json", str(folder)])
        verdict = json.loads(capsys.readouterr().out)
        suspects = [(suspect["host"], suspect["drain"]) for suspect in verdict["suspects"]]
        return [(f["code"], f["host"], f["line"]) for f in faults], verdict["verdict"], suspects

    return results


@pytest.mark.parametrize("logs", LOGS)
def test_every_form_gives_the_result_of_the_plain_one(results, logs):
    files = LOGS[logs]
    plain = results(files)
    found = {name: results({n: form(t) for n, t in files.items()}) for name, form in FORMS.items()}
    found["capitals"] = results({name[:-3] + name[-3:].upper(): t for name, t in files.items()})

    assert [host for host, _ in plain[2]] == ([] if logs == "perftest" else ["n2"])
    assert found == dict.fromkeys(found, plain)


@pytest.mark.parametrize("end", ["\n\n", "\r\n\r\n", "\n \n"])
@pytest.mark.parametrize("logs", LOGS)
def test_a_blank_line_after_each_line_changes_only_their_numbers(results, logs, end):
    faults, *verdict = results(LOGS[logs])

    assert results({name: text.replace("\n", end) for name, text in LOGS[logs].items()}) == (
        [(code, host, 2 * line - 1) for code, host, line in faults],
        *verdict,
    )


def test_a_long_log_may_end_its_lines_with_carriage_returns(results):
    text = "step 7\n" * 30_000 + JOB

    assert results({"job.out": FORMS["CR"](text)}) == results({"job.out": text})


def test_a_progress_bar_is_one_line(results):
    faults, _, _ = results({"job.out": "\r 1%|#  | 1/99" * 999 + "\n" + timed_out(1, 2)})

    assert faults == [("retry_exc_err", "n1", 2)]
