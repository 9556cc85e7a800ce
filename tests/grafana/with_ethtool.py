"""The exporter of `support/netlink.py`, with growing ethtool statistics for its netdevs."""

import runpy
import sys
from itertools import count
from pathlib import Path

from mlx_exporter.host import ethtool

_polls = count()
_FOLDER = Path(sys.argv[1])


def read_statistics(netdev):
    polls = next(_polls)
    is_paused = (_FOLDER / f"{netdev}.paused").exists()
    return {
        "rx_prio3_pause_duration": 20_000 * polls + 60_000_000 * is_paused,
        "tx_prio3_pause_duration": 5_000 * polls,
        "rx_pcs_symbol_err_phy": polls // 10,
        "rx_crc_errors_phy": polls,
    }


if __name__ == "__main__":
    ethtool.read_statistics = read_statistics
    runpy.run_path(str(Path(__file__).parents[1] / "support/netlink.py"), run_name="__main__")
