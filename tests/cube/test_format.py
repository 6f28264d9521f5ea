"""The stored cube: other programs read it, and no fault in it can change a verdict."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import rasterio

import timbercube
from timbercube.cube import chunks, writing
from timbercube.errors import ClusterError, InputError, NotFoundError, StoreError
from timbercube.runs.folder import RunFolder
from timbercube.storage import files_below
from timbercube.training.origin.simulation import BOUNDS

MEAN = "mean/0.0.0.0"


@pytest.fixture
def copy(cube, tmp_path):
    return Path(shutil.copytree(cube.url, tmp_path / "cube.zarr"))


@pytest.fixture
def build(study):
    birch = study.reference.query("genus == 'Betula'")[:60]
    return lambda out, resolution=2: timbercube.build(birch, out, resolution=resolution, analytes=["d2H", "d18O"])


def flip(path):
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 1
    path.write_bytes(data)


def test_plain_xarray_reads_the_values_and_the_crs_without_timbercube(cube):
    code = (
        "import sys, json, xarray, rioxarray; data = xarray.open_zarr(sys.argv[1]); mean = data['mean'];"
        "print(json.dumps([mean.dims, str(mean.dtype), mean.rio.crs.to_epsg(), mean.rio.bounds(),"
        "float(mean.sel(genus='Betula', analyte='Sr')[20, 20]), 'timbercube' in sys.modules]))"
    )
    dims, dtype, epsg, bounds, value, imported = json.loads(
        subprocess.check_output([sys.executable, "-c", code, cube.url])
    )
    assert (dims, dtype, epsg, imported) == (["genus", "analyte", "y", "x"], "float32", 4326, False)
    assert bounds == pytest.approx(BOUNDS, abs=0.5)
    assert value == cube.chunks([MEAN])[0][0, cube.analytes.index("Sr"), 20, 20]


def test_xarray_opens_the_whole_cube_as_a_tree(cube):
    import xarray

    tree = xarray.open_datatree(cube.url, engine="zarr")
    assert tree["mean"].dims == ("genus", "analyte", "y", "x")
    np.testing.assert_array_equal(tree["model/1/reference/values"], cube.model_arrays(1)["reference/values"])


def test_gdal_reads_a_layer_with_its_crs_and_place(cube):
    with rasterio.open(f'ZARR:"{cube.url}":/mean:1:2') as layer:
        assert layer.crs.to_epsg() == 4326
        assert tuple(layer.bounds) == pytest.approx(cube.grid.bounds)
        assert layer.res == (0.5, 0.5)
        np.testing.assert_array_equal(layer.read(1), cube.dataset["mean"][1, 2])


def test_gdal_catches_a_flipped_bit(copy):
    flip(copy / MEAN)
    with pytest.raises(rasterio.RasterioIOError), rasterio.open(f'ZARR:"{copy}":/mean:0:0') as layer:
        layer.read(1)


def test_verify_counts_every_stored_object(cube, cli):
    stored = files_below(cube.url) - {chunks.CHECKSUMS}
    assert f"All {len(stored):,} stored objects match" in cli("info", cube.url, "--verify")


FAULTS = {
    "missing": Path.unlink,
    "flipped": flip,
    "emptied": lambda path: path.write_bytes(b""),
    # The other genus's chunk is whole and of the right shape.
    "swapped": lambda path: shutil.copy(path.as_posix().replace("/0.", "/1.").replace("model/0", "model/1"), path),
}


@pytest.mark.parametrize("key", [MEAN, "variance/0.0.0.0", "prior/0.0.0", "model/0/anchors/cell/0"])
@pytest.mark.parametrize("fault", FAULTS)
def test_a_faulty_object_is_an_error_and_never_a_verdict(fault, key, copy, study, cli, tmp_path):
    FAULTS[fault](copy / key)
    assert f"is damaged: {key}" in cli("info", copy, "--verify", status=2)
    tree = study.trees(25.0, 55.0, claim="LT")
    with pytest.raises(StoreError, match=f"is damaged: {key}"):
        timbercube.screen(copy, tree, tmp_path / "run")
    assert not (tmp_path / "run/run.json").exists()


def test_the_dataset_does_not_fill_a_missing_chunk(copy):
    (copy / MEAN).unlink()
    with pytest.raises(StoreError, match="is missing"):
        timbercube.Cube(copy).dataset["mean"].load()


@pytest.mark.parametrize("key", [chunks.CHECKSUMS, chunks.METADATA])
@pytest.mark.parametrize("fault", ["missing", "flipped", "emptied"])
def test_a_cube_with_faulty_metadata_is_called_damaged(fault, key, copy, cli):
    FAULTS[fault](copy / key)
    assert "is damaged" in cli("info", copy, "--verify", status=2)


def test_an_object_dropped_from_the_checksums_is_not_overlooked(copy):
    listed = json.loads((copy / chunks.CHECKSUMS).read_text())
    del listed["model/0/anchors/cell/0"]
    (copy / chunks.CHECKSUMS).write_text(json.dumps(listed))
    for read in (timbercube.Cube(copy).verify, lambda: timbercube.Cube(copy).model_arrays(0)):
        with pytest.raises(StoreError, match="anchors/cell"):
            read()


def test_a_cube_replaced_while_open_is_never_mixed_with_the_old_one(copy, published_cube):
    opened = timbercube.Cube(copy)
    shutil.rmtree(copy)
    shutil.copytree(published_cube.url, copy)
    with pytest.raises(StoreError, match="replaced while open"):
        opened.chunks([MEAN])
    assert timbercube.Cube(copy).id == published_cube.id != opened.id


def test_a_newer_format_asks_for_an_upgrade(copy):
    metadata = json.loads((copy / chunks.METADATA).read_text())
    metadata["metadata"][".zattrs"] |= {"format_version": chunks.FORMAT_VERSION + 1, "version": "9.0"}
    (copy / chunks.METADATA).write_text(json.dumps(metadata))
    with pytest.raises(InputError, match=r"Timbercube 9\.0\. Upgrade"):
        timbercube.Cube(copy)


def test_an_interrupted_build_opens_for_nobody_and_ends_as_a_clean_one(build, tmp_path, monkeypatch):
    import xarray

    def interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(writing, "finish", interrupt)
        with pytest.raises(KeyboardInterrupt):
            build(tmp_path / "cube", resolution=0.3)
    with pytest.raises(InputError, match="unfinished cube"):
        timbercube.Cube(tmp_path / "cube")
    with pytest.raises(FileNotFoundError):
        xarray.open_zarr(tmp_path / "cube")
    resumed, clean = build(tmp_path / "cube"), build(tmp_path / "clean")
    assert resumed.id == clean.id
    assert files_below(resumed) == files_below(clean)


def test_a_chunk_that_never_arrived_leaves_the_cube_unfinished(build, tmp_path, monkeypatch):
    def finish(url, *arguments, real=writing.finish):
        Path(url, MEAN).unlink()
        real(url, *arguments)

    monkeypatch.setattr(writing, "finish", finish)
    with pytest.raises(StoreError, match="was written but is not there"):
        build(tmp_path)
    with pytest.raises(InputError, match="unfinished cube"):
        timbercube.Cube(tmp_path)


def test_chunks_go_only_into_a_started_cube(cube, copy):
    with pytest.raises(ClusterError, match="A worker cannot see"):
        writing.write_chunks(str(copy), cube.grid, 0, [(0, 0)], None)


def test_a_finished_cube_is_never_overwritten(build, copy, study):
    def stamps():
        return {name: (copy / name).stat().st_mtime_ns for name in files_below(copy)}

    before = stamps()
    assert timbercube.build(study.folder / "reference.csv", copy, resolution=0.5, bounds=BOUNDS).verify()
    with pytest.raises(InputError, match="a finished cube never changes"):
        build(copy)
    assert stamps() == before


def test_other_folders_are_neither_built_in_nor_opened(build, tmp_path):
    RunFolder(tmp_path / "run", "toy", options={}, inputs={}, outputs=[]).start()
    (tmp_path / "other.zarr").mkdir()
    (tmp_path / "other.zarr/.zmetadata").write_text('{"metadata": {".zattrs": {}}}')
    for taken in (tmp_path / "run", tmp_path / "other.zarr", tmp_path / "other.zarr/.zmetadata"):
        with pytest.raises(InputError, match="not a Timbercube cube"):
            build(taken)
        with pytest.raises(NotFoundError, match="not a Timbercube cube"):
            timbercube.Cube(taken)
