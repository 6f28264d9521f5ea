"""One writer at a time, and no waiting for one that is gone."""

import subprocess
import sys
import time

import psutil
import pytest

from timbercube import leases
from timbercube.errors import BusyError, StoreError
from timbercube.leases import Lease

HOLD = "import sys; from timbercube.leases import Lease; Lease(sys.argv[1]); print(flush=True); sys.stdin.read()"


def test_a_running_or_paused_process_keeps_its_folder_and_a_killed_one_loses_it_at_once(tmp_path, monkeypatch):
    monkeypatch.setattr(leases.time, "sleep", lambda _: pytest.fail("it waited"))
    with subprocess.Popen([sys.executable, "-c", HOLD, tmp_path], stdin=-1, stdout=-1) as holder:
        try:
            holder.stdout.readline()
            for change in (psutil.Process.resume, psutil.Process.suspend):
                change(psutil.Process(holder.pid))
                with pytest.raises(BusyError, match="Another command is writing"):
                    Lease(str(tmp_path))
        finally:
            holder.kill()
    Lease(str(tmp_path)).release()
    assert not list(tmp_path.iterdir())


@pytest.fixture
def elsewhere(tmp_path, monkeypatch):
    """A lease that another machine holds."""
    monkeypatch.setattr(leases, "RENEW_SECONDS", 0.02)
    with monkeypatch.context() as patch:
        patch.setattr(leases, "_machine", lambda: "elsewhere")
        lease = Lease(str(tmp_path))
    yield lease
    lease.release()


def test_another_machine_keeps_its_folder_while_it_renews(elsewhere, tmp_path):
    with pytest.raises(BusyError):
        Lease(str(tmp_path))


def test_a_silent_machine_loses_its_folder_and_learns_so_before_it_writes(elsewhere, tmp_path, monkeypatch):
    monkeypatch.setattr(leases, "WATCH_SECONDS", 0.1)
    with elsewhere._lock:
        time.sleep(0.05)
        taken = Lease(str(tmp_path))
    with pytest.raises(StoreError, match="taken over"):
        elsewhere.confirm()
    taken.confirm()
    taken.release()
