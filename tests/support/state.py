"""Looking into the state of an exporter that has stopped."""

import time
from contextlib import closing, contextmanager

from mlx_exporter.store.folder import Folder
from mlx_exporter.store.state import Changes


def loaded(state_dir):
    with closing(Folder(state_dir)) as folder:
        return folder.load(time.time())[0]


@contextmanager
def edited(state_dir):
    with closing(Folder(state_dir)) as folder:
        state, _ = folder.load(time.time())
        yield state
        folder.save(Changes(state, is_whole=True))
