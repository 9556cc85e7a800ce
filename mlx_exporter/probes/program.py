"""Finding perftest's programs."""

import os


def program_name(test: str) -> str:
    return f"ib_{test}"


def find_program(test: str) -> str | None:
    """Blocks. Not `shutil.which`: importing shutil loads three compression libraries."""
    paths = (os.path.join(folder, program_name(test)) for folder in os.get_exec_path())
    return next((path for path in paths if os.path.isfile(path) and os.access(path, os.X_OK)), None)
