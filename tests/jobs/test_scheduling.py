"""Tasks on this machine's threads."""

import subprocess
import sys
import threading
from functools import partial

import pytest

from timbercube.runs.scheduling import run_tasks


@pytest.fixture(autouse=True)
def two_cores(monkeypatch):
    monkeypatch.setattr("timbercube.runs.scheduling.cores", lambda: 2)


def test_a_slow_task_holds_up_no_other_and_results_keep_their_order():
    last_ran = threading.Event()
    tasks = [partial(last_ran.wait, 60), *(partial(int, number) for number in range(200)), last_ran.set]
    assert run_tasks(tasks, None, "Testing") == [True, *range(200), None]


def test_tasks_are_drawn_only_a_few_ahead():
    finished, ahead = [], []

    def tasks():
        for number in range(200):
            ahead.append(number - len(finished))
            yield partial(finished.append, number)

    run_tasks(tasks(), None, "Testing")
    assert max(ahead) <= 5


@pytest.mark.parametrize("error", [ValueError, KeyboardInterrupt])
def test_an_error_or_an_interrupt_stops_the_drawing_and_leaves_no_thread(error):
    before = set(threading.enumerate())

    def fail():
        raise error

    tasks = iter([fail] * 1000)
    with pytest.raises(error):
        run_tasks(tasks, None, "Testing")
    assert len(list(tasks)) >= 995
    assert not [thread for thread in set(threading.enumerate()) - before if "ThreadPool" in thread.name]


def test_a_local_run_imports_neither_the_cluster_nor_the_s3_client(tmp_path):
    code = (
        "import sys; from timbercube.jobs import folder, scheduling;"
        "scheduling.run_tasks([folder.RunFolder('run', 'toy', options={}, inputs={}, outputs=[]).start], None, '');"
        "print(*sys.modules)"
    )
    imported = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True).split()
    assert not {"distributed", "s3fs", "botocore", "aiohttp"} & set(imported)
