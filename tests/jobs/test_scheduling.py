"""Tasks on this machine's threads."""

import subprocess
import sys
import threading
from functools import partial

import dask
import numpy  # noqa: F401  It loads BLAS.
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from timbercube.execution.scheduling import run_tasks


@pytest.fixture(autouse=True)
def two_cores():
    with dask.config.set(num_workers=2):
        yield


def test_a_slow_task_holds_up_no_other_and_results_keep_their_order():
    last_ran = threading.Event()
    tasks = [partial(last_ran.wait, 60), *(partial(int, number) for number in range(200)), last_ran.set]
    assert run_tasks(tasks, None, "Testing") == [True, *range(200), None]


@pytest.mark.parametrize("count", [1, 3])
def test_dasks_num_workers_is_how_many_tasks_run_at_once(count):
    together = threading.Barrier(count, timeout=60)

    def meet():
        together.wait()
        return threading.get_ident()

    with dask.config.set(num_workers=count):
        assert len(set(run_tasks([meet] * 4 * count, None, "Testing"))) == count


def test_tasks_use_one_blas_thread_and_leave_the_setting_as_it_was():
    def threads():
        return {each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas"}

    with threadpool_limits(2, "blas"):
        before = threads()
        assert all(1 in during for during in run_tasks([threads] * 6, None, "Testing"))
        assert threads() == before


@pytest.mark.parametrize("error", [ValueError, KeyboardInterrupt])
def test_an_error_or_an_interrupt_stops_the_work_and_leaves_no_thread(error):
    before = set(threading.enumerate())

    def fail():
        started.append(True)
        raise error

    started, tasks = [], [fail] * 200
    with pytest.raises(error):
        run_tasks(tasks, None, "Testing")
    assert len(started) <= 5
    assert not [thread for thread in set(threading.enumerate()) - before if "ThreadPool" in thread.name]


def test_a_local_run_imports_neither_the_cluster_nor_the_s3_client(tmp_path):
    code = (
        "import sys; from timbercube.runs import folder; from timbercube.execution import scheduling;"
        "scheduling.run_tasks([folder.RunFolder('run', 'toy', options={}, inputs={}, outputs=[]).start], None, '');"
        "print(*sys.modules)"
    )
    imported = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True).split()
    assert not {"distributed", "s3fs", "botocore", "aiohttp"} & set(imported)
