"""Turn a GeoDataFrame's geometry into the plain columns that the table readers take."""

import hashlib

import numpy as np
import pandas as pd
import shapely

from timbercube.errors import InputError
from timbercube.inputs.sources import PlotInput, TableInput
from timbercube.inputs.vocabulary import phrases


def with_positions(reference: TableInput) -> TableInput:
    """A reference whose points are its `lon` and `lat`. Any other table is returned as it is."""
    if not isinstance(reference, pd.DataFrame) or (shapes := _geometry(reference)) is None:
        return reference
    # Points with no CRS are taken as degrees, and the reader names those that cannot be.
    points = (shapes.to_crs(4326) if shapes.crs else shapes).to_numpy()
    is_point = shapely.get_num_coordinates(points) == 1
    if not is_point.any():
        if any(phrases(role).found_in(str(header)) for header in reference.columns for role in ("lon", "x")):
            return _without(reference)
        raise InputError("The reference's geometry holds no points. Give each tree a point, or add `lon` and `lat`.")
    positions = np.full((len(points), 2), np.nan)
    positions[is_point] = shapely.get_coordinates(points[is_point])
    table = _without(reference, "lon", "lat")
    table.insert(0, "lat", positions[:, 1])
    table.insert(0, "lon", positions[:, 0])
    return table


def with_claims(samples: TableInput | None, plots: PlotInput | None) -> tuple[TableInput | None, PlotInput | None]:
    """Samples that claim their own geometries, and those as plots. If `plots` are given, claims name them instead."""
    if not isinstance(samples, pd.DataFrame) or (shapes := _geometry(samples)) is None:
        return samples, plots
    drawn = ~(shapely.is_missing(shapes.to_numpy()) | shapes.is_empty.to_numpy())
    if plots is not None or not drawn.any():
        return _without(samples), plots
    written = samples.loc[:, _named(samples, "claim")]
    claims = written.iloc[:, 0].to_numpy(object, copy=True) if written.shape[1] else np.full(len(samples), "", object)
    # Named by its shape, a plot has the same id in every run, and other ground never takes that id.
    claims[drawn] = [f"geometry-{hashlib.sha256(wkb).hexdigest()[:12]}" for wkb in shapes[drawn].to_wkb()]
    table, claimed = _without(samples, "claim"), shapes[drawn].set_axis(claims[drawn])
    table.insert(0, "claim", claims)
    return table, claimed[~claimed.index.duplicated()]


def _geometry(frame: pd.DataFrame) -> pd.Series | None:
    name = getattr(frame, "active_geometry_name", None)
    return frame[name] if name in frame.columns else None


def _named(frame: pd.DataFrame, *headers: str) -> np.ndarray:
    return np.array([str(header).strip().lower() in headers for header in frame.columns], bool)


def _without(frame: pd.DataFrame, *headers: str) -> pd.DataFrame:
    """A plain DataFrame of the columns that hold no geometry and have none of these headers."""
    holds_shapes = np.array([dtype.name == "geometry" for dtype in frame.dtypes], bool)
    return pd.DataFrame(frame).loc[:, ~(holds_shapes | _named(frame, *headers))]
