"""Temporary space: private, swept after a kill, and named when it is full."""

import os
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest
import xlsxwriter

from tests.fixtures.outside import ROOT, link, not_on_windows
from timbercube.errors import StoreError
from timbercube.storage import scratch_folder, store_errors

HOLD = """
import pathlib, sys
from timbercube.storage import scratch_folder
def hold(*_):
    with scratch_folder() as folder:
        pathlib.Path(folder, "samples.csv").write_text("a customer's")
        print(folder, flush=True)
        sys.stdin.read()
"""


@pytest.fixture(autouse=True)
def place(tmp_path, monkeypatch):
    (folder := tmp_path / "temporary").mkdir()
    monkeypatch.setenv("TMPDIR", str(folder))
    return folder


@contextmanager
def holder(code="hold()"):
    """Another process, and the file that it keeps in its temporary space."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", HOLD + code], cwd=ROOT, **pipes) as process:
        yield process, Path(process.stdout.readline().strip(), "samples.csv")


def test_nothing_is_left_once_the_last_folder_is_let_go(place):
    first, second = scratch_folder(), scratch_folder()
    first.cleanup()
    assert (os.path.exists(first.name), os.listdir(second.name)) == (False, [])
    del second
    assert not os.listdir(place)


def test_a_folder_lasts_while_its_cleanup_is_kept_for_later(place):
    cleanup = scratch_folder().cleanup
    assert os.listdir(place)
    cleanup()
    assert not os.listdir(place)


@not_on_windows("modes")
def test_only_the_user_can_look_inside(place):
    with scratch_folder():
        assert [each.stat().st_mode & 0o777 for each in place.iterdir()] == [0o700]


def test_a_killed_processs_files_are_swept_and_a_live_ones_are_kept(place):
    with holder() as (_, live), holder() as (killed, abandoned):
        killed.kill()
        killed.wait()
        assert abandoned.exists()
        with scratch_folder():
            assert (live.exists(), abandoned.exists()) == (True, False)
    assert not os.listdir(place)


def test_a_sweep_keeps_what_timbercube_did_not_abandon(place, tmp_path):
    kept = [place / "timbercube-results/scratch/a.csv", tmp_path / "elsewhere/scratch/a.csv"]
    for path in kept:
        path.parent.mkdir(parents=True)
        path.touch()
    (tmp_path / "elsewhere/owner.lock").touch()
    link(place / "timbercube-link", tmp_path / "elsewhere")
    with scratch_folder():
        assert all(path.exists() for path in kept)


@not_on_windows("SIGTERM")
def test_a_terminated_command_removes_its_own_files(place):
    code = "import timbercube.commands as c; c.main.command('hold')(hold); c.main(['hold'])"
    with holder(code) as (process, _):
        process.terminate()
        assert process.wait() == 128 + signal.SIGTERM
    assert not os.listdir(place)


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
def test_a_full_disk_is_blamed_on_tmpdir(place):
    from timbercube.execution.scheduling import run_tasks

    def fill():
        Path("/dev/full").write_bytes(b"1")

    with pytest.raises(StoreError, match=f"{place}: No space left.*TMPDIR"), scratch_folder():
        fill()
    with pytest.raises(StoreError, match=f"{place}: No space left.*TMPDIR"):
        run_tasks([fill], None, "Testing")
    # A workbook's rows wait in TMPDIR, and its library has an error of its own for a full disk.
    with pytest.raises(StoreError, match=f"TMPDIR .{place}"), store_errors("out.xlsx"):
        xlsxwriter.Workbook("/dev/full").close()
