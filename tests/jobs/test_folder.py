"""The run folder on local disk: whose it is, what resumes, and that a failed run never looks finished."""

import errno
import itertools
import os
import pickle
import shutil
import subprocess
import sys
from functools import partial

import numpy as np
import pyarrow as pa
import pytest

import timbercube
from tests.fixtures.outside import link, not_on_windows
from tests.fixtures.race import race
from timbercube.errors import ClusterError, InputError, NotFoundError, StoreError
from timbercube.runs.folder import PARTS, RunFolder, read_record
from timbercube.runs.parts import part_name, write_part
from timbercube.runs.posteriors import still_stored
from timbercube.storage import files_below, read_bytes, write_bytes, writing

NAMES = [part_name(table, block) for block in range(2) for table in ("checks", "samples")]


def toy(out, alpha=0.05, url="here", outputs=("a.csv", PARTS), **options):
    inputs = {"samples": [{"url": url, "sha256": "1"}]}
    return RunFolder(out, "toy", options={"alpha": alpha}, inputs=inputs, outputs=outputs, **options)


def begin(folder):
    done = folder.start()
    for name in set(NAMES) - done:
        write_part(folder.part(name), pa.table({"value": np.arange(1000.0)}))
    return done


def complete(folder):
    begin(folder)
    write_bytes(folder.file("a.csv"), str(folder.record.options).encode())
    folder.finish()


def test_a_finished_run_is_recognised_wherever_its_inputs_now_lie(tmp_path):
    complete(toy(tmp_path))
    assert toy(tmp_path, url="moved").finished
    (tmp_path / "a.csv").unlink()
    assert not toy(tmp_path).finished
    assert toy(tmp_path).start() == set(NAMES)
    assert not (tmp_path / "run.json").exists()


@pytest.mark.parametrize("name", ["notes.txt", "run.json", "unfinished.json", "parts/deep/a.csv", ".env"])
def test_somebody_elses_folder_is_refused_even_with_overwrite(name, tmp_path):
    write_bytes(tmp_path / name, b"{}")
    with pytest.raises(InputError, match="not a Timbercube run"):
        toy(tmp_path, overwrite=True)


def test_a_file_is_not_taken_for_a_folder(tmp_path):
    (tmp_path / "run").write_text("theirs")
    with pytest.raises(InputError, match="not a Timbercube run"):
        toy(tmp_path / "run", overwrite=True)


@pytest.mark.parametrize("first", [begin, complete])
def test_a_different_run_needs_overwrite_which_replaces_only_our_files(first, tmp_path):
    out = tmp_path / "run [1] a::b"
    first(old := toy(out))
    (out / "notes.txt").write_text("theirs")
    with pytest.raises(InputError, match="--overwrite"):
        toy(out, alpha=0.1)
    complete(new := toy(out, alpha=0.1, overwrite=True))
    parts = {f"parts/{new.record.key}/{name}" for name in NAMES}
    assert files_below(out) == {"a.csv", "notes.txt", "run.json", *parts}
    assert old.record.key != read_record(out).key
    with pytest.raises(InputError, match=r"notes\.txt was not written by Timbercube"):
        toy(out, alpha=0.2, outputs=["notes.txt"], overwrite=True)


def test_an_edited_record_cannot_remove_what_lies_outside_the_folder(tmp_path):
    complete(toy(out := tmp_path / "run"))
    (tmp_path / "precious").write_text("theirs")
    record = read_record(out).adding(outputs=["../precious", "..", "", str(tmp_path / "precious"), "a.csv", PARTS])
    (out / "run.json").write_text(record.encode().decode())
    complete(toy(out, alpha=0.1, overwrite=True))
    assert (tmp_path / "precious").read_text() == "theirs"


def test_a_record_of_a_newer_format_asks_for_an_upgrade(tmp_path):
    complete(toy(tmp_path))
    (tmp_path / "run.json").write_text(read_record(tmp_path).adding(format_version=99).encode().decode())
    with pytest.raises(InputError, match="Upgrade"):
        read_record(tmp_path)


DAMAGE = {
    "emptied": lambda data: b"",
    "cut": lambda data: data[:-10],
    "flipped": lambda data: data[:900] + bytes([data[900] ^ 1]) + data[901:],
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_block_with_a_damaged_part_is_not_done(damage, tmp_path):
    begin(folder := toy(tmp_path))
    np.savez(folder.part("images-0000007.npz"), value=np.arange(1000.0))
    assert toy(tmp_path).start() == {*NAMES, "images-0000007.npz"}
    for name in (part_name("checks", 1), "images-0000007.npz"):
        path = tmp_path / folder.part(name)
        path.write_bytes(DAMAGE[damage](path.read_bytes()))
    assert toy(tmp_path).start() == set(NAMES[:2])


def test_what_a_killed_process_was_writing_is_cleared(tmp_path):
    begin(folder := toy(tmp_path))
    for draft in (folder.part(".draft-1.parquet"), folder.file(".draft-2.csv")):
        write_bytes(draft, b"half")
    assert toy(tmp_path).start() == set(NAMES)
    assert not [name for name in files_below(tmp_path) if "draft" in name]


def test_a_file_is_flushed_before_it_gets_its_name(tmp_path, monkeypatch):
    seen = []
    monkeypatch.setattr(os, "fsync", lambda file: seen.append((len(file.read()), (tmp_path / "a").exists())))
    with writing(tmp_path / "a") as draft:
        draft.write_bytes(b"whole")
    assert seen == [(5, False)]


@pytest.mark.parametrize("failing", range(8))
def test_a_disk_that_fills_at_any_step_of_an_overwrite_leaves_no_false_record(failing, tmp_path, monkeypatch):
    complete(toy(tmp_path))
    flushes = itertools.count()

    def flush(file):
        if next(flushes) >= failing:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", flush)
        with pytest.raises(StoreError, match="No space left on device"):
            complete(toy(tmp_path, alpha=0.1, overwrite=True))
    assert not toy(tmp_path, alpha=0.1, overwrite=True).finished
    assert toy(tmp_path, overwrite=True).finished == (failing == 0)
    complete(toy(tmp_path, alpha=0.1, overwrite=True))
    assert (tmp_path / "a.csv").read_text() == "{'alpha': 0.1}"


def test_a_folder_that_vanished_under_a_run_is_not_finished_or_used_by_a_worker(tmp_path):
    begin(folder := toy(tmp_path / "run"))
    pickle.loads(pickle.dumps(folder)).check()
    shutil.rmtree(tmp_path / "run")
    on_worker = pickle.loads(pickle.dumps(folder))
    with pytest.raises(ClusterError, match="A worker cannot see"):
        on_worker.check()
    with pytest.raises(StoreError, match="was emptied"):
        folder.finish()
    with pytest.raises(NotFoundError, match="not a finished run"):
        read_record(tmp_path / "run")


@pytest.mark.parametrize("read", ["run", "run/a.csv", "run/parts/deep/b.csv", "link/a.csv", "run/../run/run.json"])
def test_an_input_is_never_replaced(read, tmp_path):
    complete(toy(out := tmp_path / "run"))
    if read.startswith("link"):
        link(tmp_path / "link", out)
    with pytest.raises(InputError, match="is an input"):
        toy(out, alpha=0.1, url=str(tmp_path / read), overwrite=True)


def test_an_input_beside_the_outputs_is_allowed(tmp_path):
    complete(toy(tmp_path))
    (tmp_path / "a.csv.new").write_text("theirs")
    complete(toy(tmp_path, alpha=0.1, url=str(tmp_path / "a.csv.new"), overwrite=True))
    assert (tmp_path / "a.csv.new").read_text() == "theirs"


def test_a_folder_is_not_named_like_a_file(tmp_path):
    with pytest.raises(InputError, match="named like a file"):
        toy(tmp_path / "results.xlsx")


def test_an_edited_output_is_written_again_and_the_edit_is_kept(tmp_path):
    complete(toy(tmp_path))
    for number, edit in enumerate(["{'alpha': 0.06}", "checked"], 1):
        (tmp_path / "a.csv").write_text(edit)
        assert not toy(tmp_path).finished
        complete(toy(tmp_path))
        assert (tmp_path / "a.csv").read_text() == "{'alpha': 0.05}"
        assert (tmp_path / f"a.edited-{number}.csv").read_text() == edit
        assert f"a.edited-{number}.csv" in read_record(tmp_path).notes[0]
    assert toy(shutil.copytree(tmp_path, tmp_path / "copy", copy_function=shutil.copy)).finished


def test_a_run_that_lost_a_part_is_not_finished(tmp_path):
    complete(folder := toy(tmp_path))
    os.remove(folder.part(NAMES[0]))
    assert not toy(tmp_path).finished


def test_a_run_that_finished_since_the_first_look_is_not_replaced_without_leave(tmp_path):
    late = toy(tmp_path, alpha=0.2)
    complete(toy(tmp_path))
    with late, pytest.raises(InputError, match="holds a different run"):
        late.start()
    assert toy(tmp_path).finished


def test_a_task_of_a_replaced_run_stops(tmp_path):
    with toy(tmp_path) as killed:
        killed.start()
    with toy(tmp_path, alpha=0.2, overwrite=True) as later:
        later.start()
        with pytest.raises(StoreError, match="taken over"):
            killed.check()


def test_of_runs_that_race_for_a_folder_one_wins_whole(tmp_path):
    for trial in range(5):
        race(tmp_path / str(trial), overwrite=bool(trial % 2))


def test_deleted_posteriors_come_back(study, cube, tmp_path):
    def posteriors():
        timbercube.locate(cube, study.folder / "samples.csv", tmp_path, maps=True)
        return {name: read_bytes(tmp_path / name) for name in files_below(tmp_path) if ".zarr" in name}

    first = posteriors()
    shutil.rmtree(tmp_path / "posteriors.zarr")
    same = posteriors() == first
    assert same
    # An unfinished run has no checksums, so it asks which chunks are there.
    folder, rows = toy(tmp_path / "other"), len(study.samples)
    folder.url = str(tmp_path)
    regions = {part_name("regions", block) for block in range(2)}
    (tmp_path / "posteriors.zarr/posterior/0.0.0").unlink()
    assert still_stored(regions, folder, cube.grid, rows) == {part_name("regions", 1)}


@not_on_windows("limit on the size of a process's files")
def test_a_screen_that_ran_out_of_room_redoes_only_broken_blocks_and_gives_the_same_files(
    study, cube, tmp_path_factory
):
    import resource

    folder, out = tmp_path_factory.mktemp("clean"), tmp_path_factory.mktemp("resumed") / "run"
    # A copy, so that nothing that other tests left in memory can change a last digit.
    cube = shutil.copytree(cube.url, folder / "cube.zarr")
    samples, plots = study.folder / "samples.csv", study.folder / "plots.geojson"
    clean = timbercube.screen(cube, samples, folder / "run", plots=plots, watch="RU,BY")
    files = {name: (folder / "run" / name).read_bytes() for name in files_below(clean)}
    room = len(files["samples.csv"]) - 1
    line = ["-B", "-m", "timbercube", "screen", cube, samples, "--plots", plots, "--watch", "RU,BY", "--out", out]
    limit = partial(resource.setrlimit, resource.RLIMIT_FSIZE, (room, room))
    failed = subprocess.run([sys.executable, *line], preexec_fn=limit, capture_output=True, text=True, timeout=300)
    assert failed.returncode == 2, failed.stderr
    assert "free space" in failed.stderr
    assert "run.json" not in files_below(out)
    [parts] = (out / PARTS).iterdir()
    (parts / part_name("checks", 0)).unlink()
    (parts / part_name("samples", 1)).write_bytes(b"")
    kept = (parts / part_name("samples", 2)).stat().st_mtime_ns
    timbercube.screen(cube, samples, out, plots=plots, watch="RU,BY")
    assert (parts / part_name("samples", 2)).stat().st_mtime_ns == kept
    assert files_below(out) == files.keys()
    assert {name for name in files if (out / name).read_bytes() != files[name]} <= {"run.json", "report.html"}
