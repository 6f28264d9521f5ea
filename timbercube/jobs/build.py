"""Build a cube from a reference table."""

import atexit
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime

from timbercube import __version__
from timbercube.cube.grid import Bounds
from timbercube.cube.reading import Cube
from timbercube.errors import InputError
from timbercube.inputs.columns import ColumnsInput
from timbercube.inputs.sources import PlotInput, TableInput
from timbercube.jobs.study import Study
from timbercube.leases import Lease
from timbercube.locations import Location, public_url
from timbercube.runs.folder import key_of
from timbercube.storage import scratch_folder
from timbercube.training.origin.settings import Settings

_LONGEST_NAME = 100


def build(
    reference: TableInput,
    out: Location | None = None,
    *,
    name: str | None = None,
    method: str = "calibrated",
    resolution: float = 0.2,
    bounds: Bounds | None = None,
    reach_km: float = 300,
    ranges: Mapping[str, PlotInput] | None = None,
    analytes: Sequence[str] = (),
    covariates: Sequence[Location] = (),
    bridge: TableInput | None = None,
    columns: "ColumnsInput | None" = None,
    scheduler: str | None = None,
) -> Cube:
    """Fit a Gaussian process for every genus and analyte of a reference table, and write the cube.

    Parameters
    ----------
    reference : a table of trees with their genus, position and analytes, as a path, a URL or a DataFrame.
        A GeoDataFrame's points are the positions.
    out : a new folder or bucket address. If it already holds the same cube, that is returned. Without one,
        the cube lasts until Python exits.
    name : what reports call the cube, beside today's date of issue. By default it is named for its genera.
        Neither the name nor the date is part of the cube's id.
    method : "calibrated", or "published" to compare with the paper.
    resolution : the cell size in degrees.
    bounds : west, south, east and north. West exceeds east across the antimeridian. By default, all within reach.
    reach_km : ground farther than this from a genus's samples is not mapped.
    ranges : polygons of where each genus grows.
    analytes : use only these columns.
    covariates : GeoTIFFs to try as trends.
    bridge : pieces that were measured by two of the reference's labs, or as two of its materials.
    columns : what the table's own headers mean.
    scheduler : the address of a Dask cluster on which to predict the rasters.

    Returns
    -------
    The finished cube. Its `summary` has each genus's held-out error rates.

    Examples
    --------
    >>> cube = timbercube.build("demo/reference.csv", name="Birch 2027", resolution=1, analytes=["d2H", "d18O"])
    >>> cube.name
    'Birch 2027'
    """
    name = " ".join((name or "").split())
    if len(name) > _LONGEST_NAME or not name.isprintable():
        raise InputError(f"A cube's name is at most {_LONGEST_NAME} printable characters. Give another --name.")
    settings = Settings(method, resolution, bounds, reach_km, analytes)
    study = Study.gather(reference, settings, ranges, covariates, bridge, columns)
    url = public_url(_temporary() if out is None else out)
    identity = {"version": __version__, "options": settings.record, "inputs": study.inputs}
    if cube := _already_built(url, key_of(identity), name):
        return cube
    # Torch and xarray take seconds to import, which a repeated command is spared.
    from timbercube.cube import writing
    from timbercube.training.origin import storing
    from timbercube.training.origin.fitting import fit_genera, grid_for
    from timbercube.training.origin.reference import split_genera

    writing.refuse_if_taken(url)
    table, links, settings = study.read()
    genera, notes = split_genera(table, links)
    grid, lease = grid_for(genera, settings), Lease(url)
    try:
        writing.start(url)
        fitted = fit_genera(genera, grid, settings, notes)
        described = storing.described(table, fitted, settings)
        attributes = identity | {"key": key_of(identity), "notes": notes} | described
        attributes |= {"name": name, "issued": datetime.now(UTC).date().isoformat()}
        written = storing.write_rasters(url, fitted, described["analytes"], scheduler)
        lease.confirm()
        writing.finish(
            url, grid, written.variables, storing.model_arrays(fitted, settings), attributes, written.checksums
        )
    finally:
        lease.release()
    return Cube(url)


def _temporary() -> str:
    """Runs keep only their cube's address, so it must outlast the `Cube` itself."""
    scratch = scratch_folder()
    atexit.register(scratch.cleanup)
    return f"{scratch.name}/cube.zarr"


def _already_built(url: str, key: str, name: str) -> Cube | None:
    """The cube at `url`, if it was built from the same inputs and options."""
    try:
        cube = Cube(url)
    except InputError:
        return None
    if cube.attributes["key"] != key:
        return None
    if name and name != cube.name:
        raise InputError(f'{url} holds this cube as "{cube.name}", and a cube is never renamed. Choose another --out.')
    return cube
