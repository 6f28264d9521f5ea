import fsspec
import numpy as np
import pandas as pd
import pytest
import rasterio
import shapely

from tests.inputs.plots.samples import geodesic_ha
from timbercube import check_plots
from timbercube.errors import InputError

STEP = 0.004
CODES = np.random.default_rng(0).choice([0, 5, 20, 21, 24], (8, 12)).repeat(8, 0).repeat(8, 1)


def save(path, codes, west=25.0, dtype="uint8", **options):
    path.parent.mkdir(exist_ok=True)
    transform = rasterio.transform.from_origin(west, 57.3, STEP, STEP)
    options = {"crs": "EPSG:4326", "compress": "lzw", "tiled": True, "blockxsize": 16, "blockysize": 16} | options
    with rasterio.open(path, "w", "GTiff", *codes.shape[::-1], 1, transform=transform, dtype=dtype, **options) as tile:
        tile.write(codes.astype(dtype), 1)
    return path


def hectares_under(shape, counted):
    rows, columns = np.nonzero(counted)
    west, north = 25 + columns * STEP, 57.3 - rows * STEP
    pieces = shapely.intersection(shapely.box(west, north - STEP, west + STEP, north), shape)
    return sum(map(geodesic_ha, pieces[shapely.area(pieces) > 0]))


@pytest.mark.parametrize("store", ["disk", "bucket"])
def test_areas_match_exact_intersections_over_tiles_that_overlap(tmp_path, store):
    for name, codes in (("forest", CODES < 21), ("loss", CODES)):
        save(tmp_path / name / "west.tif", codes[:, :50], nodata=0)
        save(tmp_path / name / "east.tif", codes[:, 47:], west=25 + 47 * STEP, dtype="float32", tiled=False)
    rng = np.random.default_rng(1)
    shapes = shapely.buffer(shapely.points(rng.uniform((25.02, 57.07), (25.36, 57.28), (25, 2))), 0.011, quad_segs=2)
    wide = shapely.box(25.01, 57.1, 25.37, 57.2).difference(shapes[0])
    shapes = [*shapes, wide, shapely.union(shapes[1], shapes[2]), shapely.box(25.04, 57.26, 25.08, 57.3)]
    maps = tmp_path
    if store == "bucket":
        fsspec.filesystem("memory").put(str(tmp_path), maps := f"memory://{tmp_path.name}", recursive=True)
    found = check_plots(pd.DataFrame({"geometry": shapes}), forest=f"{maps}/forest", loss=f"{maps}/loss")
    for column, counted in (("forest_ha", CODES < 21), ("loss_ha", CODES >= 21)):
        expected = [hectares_under(shape, counted) for shape in shapes]
        assert found[column].tolist() == pytest.approx(expected, rel=1e-3, abs=1e-6)


def test_ground_that_the_map_does_not_cover_gets_no_figure(tmp_path):
    codes = np.ones((20, 20))
    codes[10:] = 255
    corners = [(25.01, 57.28), (25.01, 57.255), (24.995, 57.28), (30, 57)]
    shapes = [shapely.box(x, y, x + 0.01, y + 0.01) for x, y in corners]
    found = check_plots(pd.DataFrame({"geometry": [*shapes, None]}), forest=save(tmp_path / "a.tif", codes, nodata=255))
    assert found["forest_ha"][0] == pytest.approx(found["area_ha"][0])
    assert found["forest_ha"][1:].isna().all()
    assert found["loss_ha"].isna().all()


@pytest.mark.parametrize(
    ("option", "codes", "more", "cause"),
    [
        ("forest", CODES, {}, "holds the value 2"),
        ("loss", CODES + 2000, {"dtype": "int16"}, "holds the value 202"),
        ("forest", CODES / 24, {"dtype": "float32"}, "holds the value 0."),
        ("loss", CODES > 0, {}, "like a map of forest"),
        ("forest", CODES > 0, {"crs": "EPSG:3059"}, "EPSG:4326"),
    ],
)
def test_a_map_in_other_codes_is_refused(tmp_path, option, codes, more, cause):
    plot = pd.DataFrame({"geometry": [shapely.box(25.01, 57.2, 25.1, 57.29)]})
    with pytest.raises(InputError, match=f"--{option}: a.tif .*{cause}"):
        check_plots(plot, **{option: save(tmp_path / "a.tif", codes, **more)})


def test_a_truncated_tile_is_named(tmp_path):
    path = save(tmp_path / "a.tif", CODES)
    path.write_bytes(path.read_bytes()[:700])
    with pytest.raises(InputError, match=r"a\.tif is damaged"):
        check_plots(pd.DataFrame({"geometry": [shapely.box(25.3, 57.05, 25.31, 57.06)]}), loss=path)
