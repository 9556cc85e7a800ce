"""The exporter, with ethtool statistics from the file that PAUSES names."""

import os
import sys
from pathlib import Path

from mlx_exporter.cli import main
from mlx_exporter.host import ethtool

if __name__ == "__main__":
    ethtool.read_statistics = lambda _netdev: {
        "tx_pause_storm_error_events": int(Path(os.environ["PAUSES"]).read_text() or 0)
    }
    sys.exit(main())
