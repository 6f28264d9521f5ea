"""More wood than the claimed ground can yield, however each shipment's volume is shared among its plots.

Wood flows from the shipments through their claims to the plots, and each plot lets through only what it can yield.
Plots that overlap then share a further limit, that of the ground which they cover together. The shipments whose wood
cannot all get through are the findings.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import shapely

from timbercube.cube.ragged import Ragged, groups
from timbercube.inference.paperwork.overlaps import Outlines, Overlaps

# The highest standing volume in German yield tables, which is of spruce. Boreal clear cuts give 100 to 300.
MAX_YIELD_M3_PER_HA = 1200.0
# The flow is counted in whole numbers of this many cubic metres, rounded in favour of the claim.
_UNIT_M3 = 0.1
_UNLIMITED = 2**30
_GROUPS_AT_ONCE = 2**12


@dataclass(frozen=True)
class Excess:
    """The shipments that claim too much. Each is one of `shipments` that draw `volume_m3` from `area_ha` together."""

    shipment: np.ndarray
    shipments: np.ndarray
    volume_m3: np.ndarray
    area_ha: np.ndarray


_NO_EXCESS = Excess(*np.zeros((4, 0), int))


def find_excess(
    volume: np.ndarray,
    claims: Ragged,
    plots: Ragged,
    area_ha: np.ndarray,
    overlaps: Overlaps,
    outlines: Outlines,
    max_yield: float,
) -> Excess:
    """`claims` lists each shipment's claims, and `plots` each claim's plots. A `volume` of NaN draws nothing."""
    if not (volume > 0).any():
        return _NO_EXCESS
    from scipy.sparse import csgraph

    # The nodes are the shipments, then the claims, and then the plots.
    first_claim, first_plot = len(claims), len(claims) + len(plots)
    has_volume = np.repeat(volume > 0, claims.counts)
    routes = np.hstack(
        [
            np.array([claims.owners, first_claim + claims.values])[:, has_volume],
            [first_claim + plots.owners, first_plot + overlaps.original[plots.values]],
        ]
    )
    volume, ground_ha = np.where(volume > 0, volume, 0) * (claims.counts > 0), np.zeros(len(area_ha))
    np.maximum.at(ground_ha, overlaps.original, area_ha)

    # Nearly everywhere, even the smallest plot could yield all the wood that is linked to it in any way.
    linked = _components(np.hstack([routes, first_plot + overlaps.pairs]), first_plot + len(area_ha))
    smallest = np.full(len(linked), np.inf)
    np.minimum.at(smallest, linked[first_plot + overlaps.original], area_ha)
    in_doubt = (np.bincount(linked[:first_claim], volume, len(linked)) > max_yield * smallest)[linked]
    if not in_doubt.any():
        return _NO_EXCESS

    grounds = np.flatnonzero(in_doubt[first_plot:] & (ground_ha > 0))
    limits, limit_ha, sink = _limits(first_plot, grounds, ground_ha, overlaps, outlines)
    shipments, routes, source = np.flatnonzero(in_doubt[:first_claim]), routes[:, in_doubt[routes[0]]], sink + 1
    edges = np.hstack([[np.full(len(shipments), source), shipments], routes, limits])
    units = [volume[shipments] // _UNIT_M3, np.full(routes.shape[1], np.inf), np.ceil(limit_ha * max_yield / _UNIT_M3)]
    capacity = _network(edges, np.minimum(np.concatenate(units), _UNLIMITED), source + 1)
    flow = csgraph.maximum_flow(capacity, source, sink).flow

    # Wood that is left over can reach the shipments whose wood it could push aside, and only those.
    reached = np.zeros(source + 1, bool)
    reached[csgraph.breadth_first_order(capacity > flow, source, return_predecessors=False)] = True
    reached[source] = False
    found = shipments[reached[shipments]]
    group = _components(edges[:, reached[edges].all(axis=0)], source + 1)[found]
    drawn = flow[[source], :].toarray()[0, found] * _UNIT_M3
    count, asked, given = (np.bincount(group, each)[group] for each in (None, volume[found], drawn))
    return Excess(found, count, asked, given / max_yield)


def _limits(
    first_plot: int, grounds: np.ndarray, area_ha: np.ndarray, overlaps: Overlaps, outlines: Outlines
) -> tuple[np.ndarray, np.ndarray, int]:
    """The edges from some plots to the sink, the hectares that limit each, and the sink's node.

    A plot leads to the group of those that are like it, and that to the group of all that it overlaps.
    """
    count = len(area_ha)
    alike, overlapping = (
        _components(pairs, count)[grounds] for pairs in (overlaps.pairs[:, overlaps.alike], overlaps.pairs)
    )
    path = first_plot + np.array([grounds, count + alike, 2 * count + overlapping, np.full(len(grounds), 3 * count)])
    edges, hectares = [path[:2]], [area_ha[grounds]]
    for level, group in ((1, alike), (2, overlapping)):
        first = np.unique(group, return_index=True)[1]
        edges.append(path[level : level + 2, first])
        hectares.append(_united_ha(grounds, group, area_ha, outlines)[first])
    return np.hstack(edges), np.concatenate(hectares), first_plot + 3 * count


def _united_ha(plots: np.ndarray, group: np.ndarray, area_ha: np.ndarray, outlines: Outlines) -> np.ndarray:
    """For each plot, the area that its group covers."""
    united = area_ha[plots]
    shared = np.flatnonzero(np.bincount(group)[group] > 1)
    members = [shared[each] for each in groups(group[shared])]
    for start in range(0, len(members), _GROUPS_AT_ONCE):
        some = members[start : start + _GROUPS_AT_ONCE]
        shapes = np.split(outlines(plots[np.concatenate(some)]), np.cumsum([len(each) for each in some])[:-1])
        for rows, own in zip(some, shapes, strict=True):
            united[rows] = united[rows].sum() * shapely.union_all(own).area / shapely.area(own).sum()
    return united


def _components(edges: np.ndarray, nodes: int) -> np.ndarray:
    from scipy.sparse import coo_array, csgraph

    graph = coo_array((np.ones(edges.shape[1], bool), tuple(edges)), (nodes, nodes))
    return csgraph.connected_components(graph, directed=False)[1]


def _network(edges: np.ndarray, capacity: np.ndarray, nodes: int) -> Any:
    from scipy.sparse import csr_array

    # A claim may name a plot and its copy, and the capacities of a repeated edge would be added up.
    network = csr_array((capacity, tuple(edges.astype(np.int32))), (nodes, nodes))
    network.data = np.minimum(network.data, _UNLIMITED)
    return network.astype(np.int32)
