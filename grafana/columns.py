"""Table columns: their headings, units, colours and the names of their codes."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from grafana_foundation_sdk.models.dashboard import DynamicConfigValue

from grafana.layout import LINK_TO_HOST
from mlx_exporter.catalogue.advice import BY_PAIR, advise
from mlx_exporter.catalogue.setup import BY_ERRNO, BY_FAILURE
from mlx_exporter.catalogue.status import STATUSES, hex_code

# Otherwise an empty cell shows the text that is meant for an empty table.
EMPTY_CELL = "-"


@dataclass(frozen=True)
class Column:
    heading: str
    unit: str = "string"  # Otherwise Grafana shows a label such as "0x13" as the number 19.
    width: int | None = None
    names: Mapping[str, str] = field(default_factory=dict)
    colours: Mapping[str, str] = field(default_factory=dict)
    names_by_pattern: Mapping[str, str] = field(default_factory=dict)
    colours_by_pattern: Mapping[str, str] = field(default_factory=dict)
    alarm: str | None = None  # The colour of a count above zero.
    is_host: bool = False

    def mappings(self) -> list[dict[str, object]]:
        options = {
            value: {"text": self.names.get(value, value), "color": self.colours.get(value)}
            for value in {**self.names, **self.colours}
        }
        patterns = {pattern: {"text": text} for pattern, text in self.names_by_pattern.items()} | {
            pattern: {"text": "$1", "color": colour}
            for pattern, colour in self.colours_by_pattern.items()
        }
        by_value: list[dict[str, object]] = [{"type": "value", "options": options}]
        return (by_value if options else []) + [
            {"type": "regex", "options": {"pattern": pattern, "result": result}}
            for pattern, result in patterns.items()
        ]

    def properties(self) -> list[DynamicConfigValue]:
        steps = [{"color": "text", "value": None}, {"color": self.alarm, "value": 1}]
        is_coloured = self.colours or self.colours_by_pattern or self.alarm
        settings = {
            "unit": self.unit,
            "decimals": 1 if self.unit in {"percentunit", "dBm", "dB", "sci"} else None,
            "noValue": EMPTY_CELL,
            "custom.width": self.width,
            "mappings": self.mappings(),
            "thresholds": self.alarm and {"mode": "absolute", "steps": steps},
            "custom.cellOptions": is_coloured and {"type": "color-text"},
            "links": self.is_host and [LINK_TO_HOST],
        }
        return [DynamicConfigValue(name, value) for name, value in settings.items() if value]


def _states(heading: str, good: int, *names: str) -> Column:
    codes = dict(enumerate(names, 1))
    return Column(
        heading,
        names={str(code): f"{name} ({code})" for code, name in codes.items()},
        colours={str(code): "green" if code == good else "red" for code in codes},
    )


def yes_or_no(heading: str) -> Column:
    return Column(heading, names={"0": "no", "1": "yes"}, colours={"0": "red", "1": "green"})


def host_columns(with_host: bool) -> dict[str, Column]:
    """For series from logs, which may be about another host than the one that read them."""
    return ({"instance": replace(HOST, width=160)} if with_host else {}) | {"origin_host": ORIGIN}


HOST = Column("Host", is_host=True)
# Grafana leaves the column out unless a central log source has given some row this label.
ORIGIN = Column("Origin host", width=110)
DEVICE = Column("Device")
NARROW_DEVICE = replace(DEVICE, width=90)
# These columns hold untrusted text, so they get no link.
SWITCH = Column("Switch")
SWITCH_ID = Column("Switch ID", width=175)
SWITCH_PORT = Column("Switch port", width=100)
SERIAL_NUMBER = Column("Cable serial", width=150)
HOLDER = Column("Job")
SWITCH_AND_PORT = {"switch": SWITCH, "switch_port": SWITCH_PORT}
CABLE = SWITCH_AND_PORT | {"serial_number": SERIAL_NUMBER}
ROLE = Column("Role", colours_by_pattern={"^(suspect.*)$": "red", "^(victim.*)$": "light-blue"})
# Beside a device's name, which the role would only repeat.
DEVICE_ROLE = Column("Role", width=130, colours_by_pattern={"^(victim of outage).*$": "light-blue"})
LEVEL = Column("Level", width=90, colours={"critical": "red", "warning": "orange"})
CHECK = Column("Check", width=170)
PORT = Column("Port", width=60)
SINCE = Column("Since", "dateTimeFromNow", 145, names={"0": EMPTY_CELL})
LAST_SEEN = Column("Last seen", "dateTimeFromNow", 145)
STATUS = Column("Status", width=175, names={s.name: f"{s.name} ({s.code})" for s in STATUSES})
# Its cells hold "status/vendor_syndrome", since a vendor syndrome means nothing without its status.
MEANING = Column(
    "Meaning",
    names={f"{name}/{hex_code(code)}": advice.meaning for (name, code), advice in BY_PAIR.items()},
    names_by_pattern={f"^{s.name}/.*$": advise(s.name).meaning for s in STATUSES},
)
# Its cells hold "failure/errno".
SETUP_MEANING = Column(
    "Meaning",
    names={f"{name}/{errno}": advice.meaning for (name, errno), advice in BY_ERRNO.items()},
    names_by_pattern={f"^{name}/.*$": advice.meaning for name, advice in BY_FAILURE.items()},
)
PORT_STATE = _states("State", 4, "down", "init", "armed", "active", "active defer")
PHYSICAL_STATE = _states(
    "Physical state",
    5,
    *("sleep", "polling", "disabled", "training", "link up", "error recovery", "PHY test"),
)
