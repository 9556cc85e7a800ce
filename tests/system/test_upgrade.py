"""Upgrading and removing the deb, under real systemd."""

import json
import time
from pathlib import Path

from mlx_exporter.version import __version__
from tests.support.paths import CASES, FIXTURES
from tests.support.scrape import Scrape
from tests.system import last_release
from tests.system.service import CONFIG, DROP_INS, ERRORS, NO_BOOT_GRACE, STATE, TOP, Service

OLD = FIXTURES / "format-1"
OLD_UNIT = Path(__file__).with_name("release-0.1.0.service")
UNIT = "/etc/systemd/system/mlx-exporter.service"
OWN_CONFIG = "logs: [{name: jobs, type: file, paths: [/var/log/jobs/*.log]}]"


def recent_old_state():
    """Series that are silent for long expire, so its times are moved to now."""
    text = (OLD / "state.json").read_text()
    shift = time.time() - json.loads(text)["counts"]["events"][0]["last"]

    def moved(entry):
        return {k: v + shift if k in ("last", "counted", "time") else v for k, v in entry.items()}

    return json.dumps(json.loads(text, object_hook=moved))


def install_as_release_0_1_did(guest):
    """Its unit, state and layout are real. The guest has no Python, so its program only sleeps."""
    guest.write(UNIT, OLD_UNIT.read_text())
    guest.write(CONFIG, OWN_CONFIG)
    guest.run(f"""
        mkdir -p {TOP}/bin {TOP}/lib/python3.12/site-packages /var/log/jobs
        cd {TOP}
        printf 'home = /usr/bin\\ninclude-system-site-packages = false\\n' >pyvenv.cfg
        ln -s lib lib64
        ln -s /usr/bin/python3.12 bin/python3.12
        printf '#!/bin/sh\\nexec sleep infinity\\n' >bin/mlx-exporter
        chmod +x bin/mlx-exporter
        ln -sf {TOP}/bin/mlx-exporter /usr/local/bin/
        systemctl enable --now mlx-exporter
    """)
    guest.wait_for(lambda: guest.attempt(f"test -d {STATE}")[0] == 0, "the state's folder")
    guest.write(f"{STATE}/state.json", recent_old_state())
    # As if it had been made under umask 077.
    guest.run(f"chown --reference={STATE} {STATE}/state.json; chmod 700 {TOP} {TOP}/bin")


def test_an_upgrade_and_a_removal_keep_what_only_a_purge_deletes(guest, service):
    service.start()
    service.log_kernel_error("kept")
    service.wait_for_total(ERRORS, 1, device="kept")
    process = service.show("MainPID")
    # With the kernel log unread, the count can come only from the state.
    service.configure({"logs": [{"name": "kernel", "type": "file", "paths": ["/var/log/*.none"]}]})
    config = guest.run(f"cat {CONFIG}")

    service.install()

    service.wait_until_ready()
    assert service.show("MainPID") != process
    assert service.show("UnitFileState") == "enabled"
    assert service.scrape().total(ERRORS, device="kept") == 1

    guest.run("dpkg --remove mlx-exporter")

    assert service.get("/-/ready")[0] is None
    assert guest.run("find /opt /etc/systemd /usr/bin /usr/lib/systemd -name 'mlx-exporter*'") == ""
    assert guest.run(f"test -s {STATE}/state.db; cat {CONFIG}") == config

    guest.run("dpkg --purge mlx-exporter")

    assert guest.run("find /etc /var/lib -name 'mlx-exporter*'") == ""


def test_an_upgrade_replaces_a_configuration_that_is_as_it_was_shipped(guest, service):
    shipped = guest.run(f"cat {CONFIG}")
    for path in CONFIG, f"{TOP}/deploy/mlx-exporter.yml":
        guest.write(path, "logs: [{name: kernel, type: kmsg}]\n")

    service.install()

    assert guest.run(f"cat {CONFIG}*") == shipped


def test_it_upgrades_the_running_last_release_and_keeps_its_state(guest, old_deb):
    def errors():
        listed = json.loads(service.get("/api/v1/errors")[1])["errors"]
        return {(error["source"], error["timestamp"], error["offset"]) for error in listed}

    service, log = Service(guest), "/var/log/upgraded.log"
    service.purge()
    guest.run(f"dpkg --install {old_deb}; : >{log}")
    guest.write("/var/log/error.txt", (CASES / "nccl-02.log").read_text())
    fail = f"cat /var/log/error.txt >>{log}"
    logs = [{"name": "kernel", "type": "kmsg"}, {"name": "jobs", "type": "file", "paths": [log]}]
    service.start({"logs": logs, "thresholds": NO_BOOT_GRACE})
    assert service.scrape().value("mlx_exporter_build_info", version=last_release.VERSION) == 1
    service.log_kernel_error("upgraded")
    guest.run(fail)
    service.wait_for_total(ERRORS, 1, device="upgraded")
    service.wait_for_total(ERRORS, 1, source="jobs")
    service.flap()
    before = errors()
    # One more error comes while neither release runs. Only the saved position leads to it.
    guest.run(f"mkdir {DROP_INS}")
    guest.write(f"{DROP_INS}/fail.conf", f"[Service]\nExecStopPost=+/bin/sh -c '{fail}'\n")

    said = service.install()

    assert "did not start" not in said
    assert service.scrape().value("mlx_exporter_build_info", version=__version__) == 1
    shown = [service.show(name) for name in ("Type", "SubState", "NRestarts", "UnitFileState")]
    assert shown == ["notify", "running", "0", "enabled"]
    service.wait_until_ready()
    scrape = service.wait_for_total(ERRORS, 2, source="jobs")
    assert scrape.total(ERRORS, device="upgraded") == 1
    assert errors() > before
    assert service.verdict() == "critical"
    assert scrape.sum_by("mlx_finding_info", "check")["link_flapping"] == 2


def test_it_takes_over_from_the_first_release_which_pip_installed(guest):
    service = Service(guest)
    service.purge()
    before = Scrape((OLD / "scrape.txt").read_text())
    install_as_release_0_1_did(guest)

    said = service.install()

    service.wait_until_ready()
    scrape = service.scrape()
    assert scrape.value("mlx_exporter_build_info", version=__version__) == 1
    assert scrape.total(ERRORS, producer="nccl") == before.total(ERRORS, producer="nccl") > 0
    assert guest.run(f"cat {CONFIG}") == OWN_CONFIG
    assert __version__ in guest.run("/usr/local/bin/mlx-exporter --version")

    (advice,) = [line for line in said.splitlines() if line.strip().startswith(f"rm {UNIT}")]
    guest.run(advice)

    service.wait_until_ready()
    assert service.show("FragmentPath").endswith("/lib/systemd/system/mlx-exporter.service")
    assert service.show("UnitFileState") == "enabled"
