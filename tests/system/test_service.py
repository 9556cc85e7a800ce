"""The deb's units under real systemd, with their whole sandbox."""

import yaml

from tests.system.service import CONFIG, DROP_INS, ERRORS, NO_BOOT_GRACE, STATE, TOP
from tests.web.passwords import basic, hashed

RELOADED = "mlx_config_last_reload_successful"


def test_as_shipped_it_finds_nothing_wrong_with_a_host_that_has_no_adapter(guest, service):
    guest.run("rdma link delete rxe0; rdma link delete rxe1")
    try:
        service.start()
        verdict = service.verdict()
        scrape = service.scrape()
    finally:
        guest.run("for n in 0 1; do rdma link add rxe$n type rxe netdev veth$n; done")

    assert verdict == "ok"
    assert scrape.total("mlx_log_source_problem") == 0
    assert scrape.sum_by("mlx_log_source_up", "source") == {"kernel": 1, "jobs": 1}
    assert scrape.total("mlx_job_lookup_problem") == 0
    user, name = guest.run(f"cd /proc/{service.show('MainPID')}; stat -c %u .; cat comm").split()
    assert (user != "0", name) == (True, "mlx-exporter")


def test_a_reload_takes_a_good_file_and_a_bad_one_fails_each_command(guest, service):
    service.start()
    process = service.show("MainPID")
    guest.run("umask 077; echo hello >/home/alice/job.log")

    service.configure({"logs": [{"name": "jobs", "type": "file", "paths": ["/home/*/*.log"]}]})
    guest.run("systemctl reload mlx-exporter")
    scrape = service.wait_for_total("mlx_log_source_up", 1, source="jobs")
    assert scrape.total("mlx_log_source_problem") == 0

    guest.write(CONFIG, "lgos: []\n")
    assert guest.attempt("systemctl reload mlx-exporter")[0] != 0
    assert service.wait_for_total(RELOADED, 0).value(RELOADED) == 0
    assert service.show("MainPID") == process

    assert guest.attempt("systemctl restart mlx-exporter")[0] != 0
    # One that is to be tried again would be in "auto-restart".
    assert (service.show("SubState"), service.show("ExecMainStatus")) == ("failed", "2")
    assert "lgos" in guest.run("journalctl --unit=mlx-exporter --lines=10")


def test_a_start_fails_on_a_taken_port_and_returns_once_a_free_one_answers(guest, service):
    guest.run("systemd-run --unit=other --socket-property=ListenStream=127.0.0.1:19683 true")
    try:
        status, _ = guest.attempt("systemctl start mlx-exporter")
    finally:
        guest.run("systemctl stop other.socket")

    assert (status, service.show("SubState"), service.show("ExecMainStatus")) == (1, "failed", "2")
    assert "Address already in use" in guest.run("journalctl --unit=mlx-exporter --lines=10")

    guest.run("systemctl start mlx-exporter; : </dev/tcp/127.0.0.1/19683")

    assert service.get("/-/healthy")[0] == 200


def test_it_comes_back_with_its_counts_after_a_stray_signal_and_a_reboot(guest, service):
    service.start()
    service.log_kernel_error("before")
    service.wait_for_total(ERRORS, 1, device="before")

    guest.run(f"kill {service.show('MainPID')}")
    guest.wait_for(lambda: service.show("NRestarts") == "1", "a restart")
    guest.reboot()

    service.wait_until_ready()
    service.log_kernel_error("after")
    assert service.wait_for_total(ERRORS, 1, device="after").total(ERRORS, device="before") == 1


def test_repairs_and_windows_take_sudo_and_work_while_the_service_is_stopped(guest, service):
    def has_window():
        return bool(service.scrape().samples("mlx_finding_info", check="maintenance"))

    service.start({"logs": [], "thresholds": NO_BOOT_GRACE})
    service.flap()
    for command in "repaired", "maintenance --for 1h":
        status, said = guest.attempt(f"runuser -u alice -- mlx-exporter {command}")
        assert (status, "run this with sudo" in said) == (2, True)
    guest.run("systemctl stop mlx-exporter")

    assert "That is now closed" in service.sudo("repaired")
    service.sudo("maintenance --for 1h")
    service.start()

    assert (service.verdict(), has_window()) == ("ok", True)
    assert "Everything has come back" in service.sudo("maintenance --end")
    guest.wait_for(lambda: not has_window(), "the window to end")
    user = guest.run(f"stat -c %u /proc/{service.show('MainPID')}")
    assert set(guest.run(f"stat -c %u:%a {STATE}/*").split()) == {f"{user}:600"}


def test_flags_from_the_defaults_file_can_ask_for_a_password(guest, service):
    guest.write("/etc/web.yml", yaml.safe_dump({"basic_auth_users": {"alice": hashed("right")}}))
    guest.write("/etc/default/mlx-exporter", "ARGS=--web.config.file=/etc/web.yml\n")

    guest.run("systemctl start mlx-exporter")

    assert service.get("/metrics")[0] == 401
    header = "Authorization: " + basic("alice:right")["authorization"]
    assert service.get("/metrics", header)[0] == 200


def test_a_probe_runs_only_with_the_drop_in(guest, service):
    probe = {"name": "rail0", "device": "rxe0", "peer_device": "rxe1", "size": 4096}
    probe |= {"interval": "5s", "duration": "2s", "skip_when_busy": False}

    service.start({"probes": [probe]})
    guest.wait_for(lambda: service.scrape().value("mlx_perftest_success") == 0, "a failed run")

    guest.run(f"""
        install -D -m 644 -t {DROP_INS} {TOP}/deploy/systemd/probes.conf
        systemctl daemon-reload && systemctl restart mlx-exporter
    """)
    service.wait_until_ready()
    service.wait_for_total("mlx_perftest_success", 1)


def test_the_survey_runs_and_writes_its_file(guest, service):
    guest.run("systemctl start mlx-exporter-survey.service")

    assert "rxe0" in guest.run("cat /var/lib/mlx-exporter-survey/*.json")
