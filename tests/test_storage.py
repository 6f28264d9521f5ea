"""Which files a folder offers, which may be replaced, and paths as Windows writes them."""

import json
import ntpath
import os
import sys
from pathlib import PureWindowsPath
from types import SimpleNamespace

import fsspec.implementations.local
import pytest

from tests.fixtures.outside import not_on_windows
from timbercube import locations, storage
from timbercube.errors import InputError, NotFoundError, StoreError

RECORD = json.dumps({"format_version": 1, "key": "k", "job": "screen", "outputs": ["samples.csv"]}).encode()


def write(folder, files):
    for name, content in files.items():
        storage.write_bytes(folder / name, content)


def test_runs_and_cubes_in_an_input_folder_are_not_inputs(tmp_path):
    write(tmp_path, {"old/run.json": RECORD, "a/killed/unfinished.json": RECORD, "theirs/run.json": b"[]"})
    write(tmp_path, {"cube/checksums.json": b'{".zmetadata": "1"}', "older/checksums.json": b"{}"})
    write(tmp_path, {f"{folder}/samples.csv": b"" for folder in (".", "old", "a/killed", "theirs", "cube", "older")})
    assert list(storage.list_files(tmp_path, [".csv"])) == ["older/samples.csv", "samples.csv", "theirs/samples.csv"]


def test_a_run_given_as_an_input_folder_offers_only_what_was_added_to_it(tmp_path):
    write(tmp_path, {"run.json": RECORD, "samples.csv": b""})
    with pytest.raises(NotFoundError, match="besides Timbercube's own results"):
        storage.list_files(tmp_path, [".csv", ".json"])
    write(tmp_path, {"samples.csv.json": b""})
    assert list(storage.list_files(tmp_path, [".csv", ".json"])) == ["samples.csv.json"]


def test_a_rule_may_choose_the_files(tmp_path):
    write(tmp_path, {"a.jpg": b"", "b.unknown": b""})
    assert list(storage.list_files(tmp_path, lambda name: name != "a.jpg")) == ["b.unknown"]
    with pytest.raises(NotFoundError, match="holds no files that can be read"):
        storage.list_files(tmp_path, lambda name: False)


def check(path):
    storage.check_output_file(path, "a report", [".csv"], b"file,outcome\n")


def test_an_output_file_replaces_only_an_earlier_one(tmp_path):
    write(tmp_path, {"own.csv": b"file,outcome\na,ok\n", "empty.CSV": b"", "lab.csv": b"sample,Sr\n", "folder/a": b""})
    for name in ("new.csv", "new/deep", "own.csv", "empty.CSV"):
        check(tmp_path / name)
    for name in ("lab.csv", "folder"):
        with pytest.raises(InputError, match="exists and is not a report"):
            check(tmp_path / name)
    with pytest.raises(InputError, match=r"ends in \.parquet, but a report is a \.csv file"):
        check(tmp_path / "new.parquet")


@not_on_windows("pipes among its files")
def test_an_output_file_replaces_no_link_or_pipe(tmp_path):
    write(tmp_path, {"lab.csv": b"sample,Sr\n"})
    (tmp_path / "link.csv").symlink_to(tmp_path / "lab.csv")
    os.mkfifo(tmp_path / "pipe")
    for name in ("link.csv", "pipe"):
        with pytest.raises(InputError, match="exists and is not a report"):
            check(tmp_path / name)


@pytest.mark.parametrize(("scheme", "library", "extra"), [("gs", "gcsfs", "gcs"), ("az", "adlfs", "azure")])
def test_a_store_whose_library_is_missing_names_the_extra(scheme, library, extra, monkeypatch):
    monkeypatch.setitem(sys.modules, library, None)
    monkeypatch.delitem(sys.modules["fsspec.registry"]._registry, scheme, raising=False)
    with pytest.raises(StoreError, match=rf'pip install "timbercube\[{extra}\]"'):
        storage.fetch(f"{scheme}://unused/samples.csv", [".csv"])


@pytest.fixture
def windows(monkeypatch):
    """Windows' rules for paths, over a disk in memory that spells them as fsspec does there."""
    system = SimpleNamespace(path=ntpath, sep="\\", fspath=os.fspath, PathLike=os.PathLike)
    monkeypatch.setattr(locations, "os", system)
    monkeypatch.setattr(fsspec.implementations.local, "os", system)

    spelled = fsspec.implementations.local.LocalFileSystem._strip_protocol
    files = set()

    class Disk:
        def add(self, path):
            files.add(spelled(path))

        def find(self, path):
            return [file for file in files if file.startswith(f"{spelled(path)}/")]

        def info(self, path):
            return {"type": "file" if spelled(path) in files else "directory"}

    monkeypatch.setattr(storage, "LocalFileSystem", Disk)
    return Disk()


@pytest.mark.parametrize("folder", [r"C:\Lab data\week 1", "C:/Lab data/week 1/", r"\\server\share\week 1"])
def test_a_windows_folder_lists_its_files(folder, windows):
    for name in ("a.csv", r"deep\b.csv", r"deep\~$b.csv"):
        windows.add(ntpath.join(folder, name))
    assert list(storage.list_files(folder, [".csv"])) == ["a.csv", "deep/b.csv"]
    assert list(storage.list_files(ntpath.join(folder, "a.csv"), [".csv"])) == ["a.csv"]
    assert storage.files_below(folder) == {"a.csv", "deep/b.csv", "deep/~$b.csv"}
    assert locations.public_url(folder).endswith("/week 1")


@pytest.mark.parametrize("key", ["a/b.csv", "../b.csv", r"..\..\b.csv", r"D:\b.csv", "why?.csv"])
def test_a_download_stays_in_its_folder_on_windows(key):
    path = PureWindowsPath("C:/temp", storage._local_name(key))
    assert path.is_relative_to("C:/temp")
    assert not {"..", "why?.csv"} & set(path.parts)


def test_a_download_is_never_named_like_a_windows_device():
    assert storage._local_name("aux/Con .tar.gz/COM1/nul.csv") == "_aux/_Con .tar.gz/_COM1/_nul.csv"
    assert storage._local_name("conifers/falcon.csv/com10") == "conifers/falcon.csv/com10"
