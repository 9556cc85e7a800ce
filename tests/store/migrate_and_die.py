"""`migrate_and_die.py FILE FOLDER`: for each N, migrate into FOLDER/N and die at the Nth step.

A step is a line of the code that touches the disk.
"""

import itertools
import os
import shutil
import signal
import sys
from pathlib import Path

from mlx_exporter.store import database, folder
from mlx_exporter.store.state import Changes


def migrate(path, fatal_step):
    steps = set()

    def trace(frame, _event, _arg):
        code = frame.f_code
        if code.co_filename not in (database.__file__, folder.__file__):
            return None
        # The loop over the rows counts anew for each section.
        steps.add((code.co_filename, frame.f_lineno, frame.f_locals.get("section")))
        if len(steps) == fatal_step:
            os.kill(os.getpid(), signal.SIGKILL)
        return trace

    sys.settrace(trace)
    state_dir = folder.Folder(path)
    state_dir.save(Changes(state_dir.load(0)[0], is_whole=True))
    state_dir.close()


if __name__ == "__main__":
    for step in itertools.count(1):
        path = Path(sys.argv[2], str(step))
        path.mkdir()
        shutil.copy(sys.argv[1], path)
        if not os.fork():
            migrate(path, step)
            os._exit(0)
        if not os.WIFSIGNALED(os.wait()[1]):
            break
