from itertools import chain, combinations

import numpy as np
import pytest
import shapely

from timbercube.cube.ragged import Ragged
from timbercube.inference.paperwork.overlaps import find_overlaps
from timbercube.inference.paperwork.rivals import find_rivals
from timbercube.inference.paperwork.yields import find_excess


def overlaps_of(shapes, asked=None):
    def outlines(rows):
        if asked is not None:
            asked.extend(rows)
        return shapes[rows]

    return find_overlaps(shapely.bounds(shapes), shapely.area(shapes), outlines)


def claiming(lists):
    """Each shipment makes one claim, of these plots."""
    plots = Ragged.from_counts(np.array([len(each) for each in lists]), np.array(list(chain(*lists)), int))
    return Ragged(np.arange(len(lists) + 1), np.arange(len(lists))), plots


def excess(shapes, lists, volumes):
    """A unit of area is a hectare, which yields 100."""
    shapes = np.array(shapes)
    areas = shapely.area(shapes)
    return find_excess(np.array(volumes, float), *claiming(lists), areas, overlaps_of(shapes), shapes.take, 100)


@pytest.mark.parametrize("seed", range(3))
def test_rivals_are_those_of_a_comparison_of_every_pair(seed):
    rng = np.random.default_rng(seed)
    centres = shapely.points(rng.uniform(0, 40, (150, 2)))
    shapes = shapely.buffer(centres, rng.lognormal(-0.5, 1, 150), quad_segs=rng.choice([1, 40]))
    shapes[:10], shapes[10:20] = shapes[20:30], shapely.union(shapes[10:20], shapes[30:40])
    supplier = rng.integers(-1, 3, 150)
    found = find_rivals(supplier, *claiming([[plot] for plot in range(150)]), overlaps_of(shapes))

    areas = shapely.area(shapes)
    same = shapely.area(shapely.intersection(shapes[:, None], shapes)) > np.minimum.outer(areas, areas) / 2
    rivals = same & (supplier[:, None] != supplier) & (np.minimum.outer(supplier, supplier) >= 0)
    assert found.shipment.tolist() == np.flatnonzero(rivals.any(axis=1)).tolist()
    assert rivals[found.plot, found.rival].all()


def test_the_work_on_a_heap_of_plots_grows_in_step_with_it():
    corners, asked = np.random.default_rng(0).uniform(0, 0.2, (4000, 2)), []
    shapes = shapely.box(*corners.T, *(corners + 1).T)
    overlaps = overlaps_of(shapes, asked)
    assert overlaps.pairs.shape[1] + len(asked) < 20 * len(shapes)
    assert len(excess(shapes[:500], [[plot] for plot in range(500)], [0.5] * 500).shipment) == 500


@pytest.mark.parametrize("axes", [[0, 1, 2, 3], [1, 0, 3, 2]])
def test_an_overlap_is_found_among_many_narrow_strips_either_way_round(axes):
    edges = np.append(np.arange(200), 77.3) / 100
    strips = np.column_stack([np.zeros(201), edges, np.ones(201), edges + 0.01])
    overlaps = overlaps_of(shapely.box(*strips[:, axes].T))
    assert sorted(overlaps.pairs.ravel()) == [77, 200]


def test_outlines_are_not_read_where_nothing_overlaps():
    asked = []
    overlaps_of(shapely.box(np.arange(50) * 0.9, 0, np.arange(50) * 0.9 + 1, 1), asked)
    assert not asked


@pytest.mark.parametrize("seed", range(20))
def test_an_excess_is_found_just_if_some_shipments_exceed_all_their_plots(seed):
    rng = np.random.default_rng(seed)
    areas, volumes = rng.integers(1, 4, 6), rng.integers(0, 4, 5) * 100 + 1
    lists = [rng.choice(6, rng.integers(1, 3), replace=False).tolist() for _ in volumes]
    found = excess(shapely.box(np.arange(6) * 9, 0, np.arange(6) * 9 + areas, 1), lists, volumes)

    def surplus(shipments):
        return volumes[list(shipments)].sum() - 100 * areas[list({p for s in shipments for p in lists[s]})].sum()

    subsets = [each for size in range(6) for each in combinations(range(5), size)]
    assert tuple(found.shipment) == max(subsets, key=surplus)


def test_plots_that_overlap_share_their_yield():
    plot, moved, estate = shapely.box(0, 0, 1, 1), shapely.box(0.2, 0, 1.2, 1), shapely.box(-5, -5, 5, 5)
    found = excess([plot, moved, estate], [[0], [1], [2], [0]], [70, 70, 5000, np.nan])
    assert found.shipment.tolist() == [0, 1]
    assert (found.shipments[0], found.volume_m3[0], found.area_ha[0]) == pytest.approx((2, 140, 1.2), abs=0.01)
    assert not excess([plot, moved], [[0], [1]], [55, 55]).shipment.size
    assert excess([plot, estate], [[0], [1]], [90, 9950]).shipment.tolist() == [0, 1]
