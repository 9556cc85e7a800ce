import threading

import pytest

from mlx_exporter.runtime.worker import Worker


@pytest.mark.parametrize("call", [int, lambda: 1 / 0], ids=["result", "exception"])
def test_a_worker_is_idle_by_the_time_its_answer_arrives(call):
    worker, may_start, busy = Worker("test"), threading.Event(), []
    worker.submit(may_start.wait)
    worker.submit(call).add_done_callback(lambda _: busy.append(worker.busy_seconds))

    may_start.set()
    worker.submit(worker.shutdown).result()

    assert busy == [0]
