"""The deb and its systemd service, in the guest."""

import json

import yaml

from mlx_exporter.host.snapshot import PORT_ACTIVE, PORT_DOWN
from tests.support.scrape import Scrape

CONFIG = "/etc/mlx-exporter.yml"
STATE = "/var/lib/private/mlx-exporter"
DROP_INS = "/etc/systemd/system/mlx-exporter.service.d"
TOP = "/opt/mlx-exporter"
ERRORS = "mlx_cqe_errors_total"
# The guest may have only just booted, and drops count only after the grace.
NO_BOOT_GRACE = {"boot_grace": "1s"}


class Service:
    def __init__(self, guest):
        self.guest = guest

    def install(self):
        """Gives what the installation printed. A strict umask is the harder case."""
        return self.guest.run("umask 077; dpkg --install /mnt/mlx-exporter_*_amd64.deb")

    def reset(self):
        if self.guest.attempt("test -e /usr/bin/mlx-exporter")[0]:
            self.install()
        self.guest.run(f"""
            systemctl stop mlx-exporter
            rm -rf {STATE} {DROP_INS} /var/spool/mlx-exporter /etc/default/mlx-exporter* \
                /etc/systemd/system/{{,*.wants/}}mlx-exporter.service
            cp {TOP}/deploy/mlx-exporter.yml {CONFIG}
            [ $(systemctl show --value -p NeedDaemonReload mlx-exporter) = no ] ||
                systemctl daemon-reload
        """)

    def purge(self):
        """Also removes the changes that earlier tests made to the service."""
        self.guest.run(f"rm -rf {DROP_INS} /etc/default/mlx-exporter*; dpkg --purge mlx-exporter")

    def configure(self, config):
        self.guest.write(CONFIG, yaml.safe_dump(config))

    def start(self, config=None):
        if config is not None:
            self.configure(config)
        self.guest.run("systemctl enable --no-reload --now mlx-exporter")
        self.wait_until_ready()

    def show(self, name):
        return self.guest.run(f"systemctl show --value --property={name} mlx-exporter")

    def get(self, path, header="Accept: */*"):
        """The status and the body. The status is None if nothing listens."""
        failure, answer = self.guest.attempt(f"""
            exec 3<>/dev/tcp/127.0.0.1/19683
            printf 'GET {path} HTTP/1.0\\r\\n{header}\\r\\n\\r\\n' >&3
            cat <&3
        """)
        if failure or not answer:
            return None, answer
        return int(answer.split()[1]), answer.partition("\r\n\r\n")[2]

    def wait_until_ready(self):
        def is_ready():
            status, _ = self.get("/-/ready")
            assert status or self.show("ActiveState") in ("activating", "active")
            return status == 200

        self.guest.wait_for(is_ready, "the exporter to be ready")

    def scrape(self):
        status, text = self.get("/metrics")
        assert status == 200, text
        return Scrape(f"{text}\n")

    def verdict(self):
        return json.loads(self.get("/api/v1/health")[1])["verdict"]

    def wait_for_total(self, name, expected, /, **labels):
        def matching_scrape():
            scrape = self.scrape()
            return scrape.total(name, **labels) == expected and scrape

        return self.guest.wait_for(matching_scrape, f"{name}{labels} to reach {expected}")

    def flap(self):
        """Both links drop three times, and stay up afterwards."""
        self.scrape()  # Growth counts from the first reading.
        for _ in range(3):
            self.guest.run("ip link set veth1 down")
            self.wait_for_total("mlx_port_state_id", 2 * PORT_DOWN)
            self.guest.run("ip link set veth1 up")
            self.wait_for_total("mlx_port_state_id", 2 * PORT_ACTIVE)
        self.guest.wait_for(lambda: self.verdict() == "critical", "a critical verdict")

    def sudo(self, command):
        """As an administrator types it, with sudo's own PATH and environment."""
        self.guest.write("/etc/sudoers.d/alice", "alice ALL=(root) NOPASSWD: ALL\n")
        return self.guest.run(f"umask 077; runuser -u alice -- sudo mlx-exporter {command}")

    def log_kernel_error(self, device):
        line = (
            f"infiniband {device}: dump_cqe:273:(pid 0): WC error: 10, Message: remote access error"
        )
        self.guest.write("/dev/kmsg", f"{line}\n")
