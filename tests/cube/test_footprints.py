import numpy as np
import pyarrow as pa
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st

from timbercube.cube.footprints import outline, share_within, touched_cells
from timbercube.cube.grid import Grid
from timbercube.cube.ragged import Ragged, groups
from timbercube.cube.sphere import distance_km, to_xyz
from timbercube.errors import LimitError

GRID = Grid.covering((20, 50, 26, 56), 0.2)
LON, LAT = GRID.centres(np.arange(GRID.size))
BOXES = shapely.box(LON - 0.1, LAT - 0.1, LON + 0.1, LAT + 0.1)


def touched(*shapes):
    return touched_cells(GRID, shapely.bounds(shapes), pa.array(shapely.to_wkb(shapes), pa.large_binary()))


@given(st.integers(0, 10_000), st.sampled_from([0.002, 0.1, 0.5, 4]))
def test_a_shape_gets_exactly_the_cells_that_it_touches(seed, size):
    rng = np.random.default_rng(seed)
    corners = rng.uniform([19.5, 49.5], [26.5, 56.5]) + size * rng.uniform(-1, 1, (2, 3, 2))
    shape = shapely.union_all(shapely.polygons(corners))
    assert sorted(touched(shape)[0][0]) == np.flatnonzero(shapely.intersects(shape, BOXES)).tolist()


def test_a_broken_plot_has_no_cells_and_one_over_the_edge_is_partly_inside():
    cells, inside = touched(None, shapely.box(19.9, 51.01, 20.1, 51.02), shapely.box(3, 3, 4, 4))
    assert cells.counts.tolist() == [0, 1, 0]
    assert inside.tolist() == [0, 0.5, 0]


def test_cover_is_a_share_of_true_area():
    south = outline(GRID, LAT < 53)
    band = np.diff(np.sin(np.radians([50, 53, 56])))
    assert share_within(shapely.box(21, 50, 22, 56), south) == pytest.approx(band[0] / band.sum())


def test_the_default_grid_holds_all_ground_within_reach():
    west, south, east, north = Grid.around(np.array([25.0]), np.array([68.0]), 300, 0.2).bounds
    lon, lat = np.meshgrid(np.arange(0, 50, 0.05), np.arange(60, 75, 0.05))
    near = distance_km(to_xyz(lon, lat), to_xyz(25, 68)) <= 300
    assert west <= lon[near].min() < lon[near].max() <= east
    assert south <= lat[near].min() < lat[near].max() <= north


def test_a_grid_past_the_limit_is_refused():
    with pytest.raises(LimitError, match="coarser"):
        Grid.covering((0, 0, 60, 60), 0.001)


@given(st.lists(st.lists(st.integers(0, 5), max_size=5), min_size=1, max_size=6))
def test_ragged_lists_behave_as_python_lists(lists):
    ragged = Ragged.from_counts(
        np.array([len(each) for each in lists]), np.array([v for each in lists for v in each], int)
    )
    assert [ragged.distinct()[i].tolist() for i in range(len(lists))] == [list(dict.fromkeys(each)) for each in lists]
    assert ragged.sum(ragged.values).tolist() == [sum(each) for each in lists]
    best = ragged.argmax(ragged.values.astype(float))
    assert best.tolist() == [
        start + np.argmax(each) if each else -1 for start, each in zip(ragged.offsets, lists, strict=False)
    ]


def test_rows_are_grouped_by_pattern_beyond_64_columns():
    patterns = np.zeros((4, 70), bool)
    patterns[[1, 3], 69] = True
    assert sorted(rows.tolist() for rows in groups(patterns)) == [[0, 2], [1, 3]]
