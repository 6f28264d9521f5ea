"""A run's claimed plots as GeoJSON."""

from collections.abc import Iterator, Sequence
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import shapely

from timbercube.runs.lookups import is_named
from timbercube.runs.result import PLOT_VERDICTS, Run

_OF_GROUNDS = ["file", "plot_id", "kind", "lon", "lat", "area_ha", "reason", "flags"]
# Only a run that was given forest maps has these.
_OF_FOREST = ["forest_ha", "loss_ha"]
_OF_VERDICTS = ["verdict", "samples", "rejected_samples", "lowest_p_value", "shipment_id", "supplier"]
_PLOTS_AT_ONCE = 10_000


def geometry(shape: shapely.Geometry | np.ndarray) -> Any:
    """GeoJSON text, wound as RFC 7946 asks."""
    return shapely.to_geojson(shapely.orient_polygons(shape))


def features(grounds: pa.Table, added: Sequence[str]) -> list[dict[str, Any]]:
    """Rows of a run's `grounds`, with some `added` columns. A feature's id is its ground's number."""
    shapes = geometry(shapely.from_wkb(grounds["geometry"].to_numpy(), on_invalid="ignore"))
    names = [*_OF_GROUNDS, *(name for name in _OF_FOREST if name in grounds.column_names), *added]
    rows = zip(grounds["ground"].to_pylist(), grounds.select(names).to_pylist(), shapes, strict=True)
    return [
        {"type": "Feature", "id": ground, "properties": properties, "geometry": shape and msgspec.Raw(shape)}
        for ground, properties, shape in rows
    ]


def plot_collection(run: Run, shipment: str, supplier: str, limit: int | None) -> Iterator[bytes]:
    """A FeatureCollection in pieces, rejected plots first: all, or those that a shipment or a supplier claims."""
    claimants = {column: name for column, name in (("shipment_id", shipment), ("supplier", supplier)) if name}
    theirs = " AND ".join(map(is_named, claimants))
    narrowed = ""
    if theirs:
        # In place of the whole table of checks, so that a large run's other plots cost nothing.
        claimed = f"SELECT ground FROM checks JOIN samples USING (sample_row) WHERE {theirs}"
        narrowed = f"WITH checks AS (SELECT * FROM checks WHERE ground IN ({claimed}))"
    query = f"""{narrowed} SELECT ground, {", ".join(_OF_VERDICTS)} FROM ({PLOT_VERDICTS})
        ORDER BY list_position(['rejected', 'not_assessed', 'not_rejected'], verdict), ground LIMIT $limit"""
    # Asked now and not while streaming, so that a failure can still be answered as one.
    verdicts = run.query(query, claimants | {"limit": limit})
    if (total := len(verdicts)) == limit:
        total = run.query(f"{narrowed} SELECT count(DISTINCT ground) FROM checks", claimants)[0][0].as_py()
    return _pieces(run, verdicts, total)


def _pieces(run: Run, verdicts: pa.Table, total: int) -> Iterator[bytes]:
    yield b'{"type":"FeatureCollection","numberMatched":%d,"features":[' % total
    for start in range(0, len(verdicts), _PLOTS_AT_ONCE):
        some = verdicts.slice(start, _PLOTS_AT_ONCE)
        grounds = run.stored.rows("grounds", some["ground"].to_numpy()).drop_columns("shipment_id")
        for name in _OF_VERDICTS:
            grounds = grounds.append_column(name, some[name])
        yield b"," * (start > 0) + msgspec.json.encode(features(grounds, _OF_VERDICTS))[1:-1]
    yield b"]}"
