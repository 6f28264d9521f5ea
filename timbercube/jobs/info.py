"""The validation statement of a cube: the page that a lab hands its assessor."""

from collections.abc import Iterator

import numpy as np
import shapely

from timbercube.atlas import Atlas, GenusMap
from timbercube.cube.footprints import outline, unwrapped_shapes
from timbercube.cube.sphere import to_lon_lat, to_xyz
from timbercube.locations import Location
from timbercube.reports import validation
from timbercube.reports.outline_map import OutlineMap
from timbercube.storage import check_output_file, write_bytes
from timbercube.training.origin.departures import Departures
from timbercube.training.origin.folds import site_centres


def validation_statement(cube: Location, out: Location | None = None) -> str:
    """Describe a cube's reference, its fit and its error rates, on a page that stands alone.

    Parameters
    ----------
    cube : a cube, or its path or URL.
    out : an .html file to write. An earlier statement is replaced, and no other file is.

    Returns
    -------
    The page's HTML. It shows the reference sites, and says so.

    Examples
    --------
    >>> page = timbercube.validation_statement("demo/cube.zarr", "validation.html")
    """
    if out is not None:
        check_output_file(out, "a validation statement", [".html", ".htm"], validation.SIGNATURE)
    atlas = Atlas.open(cube)
    page = validation.page(atlas.cube, [_section(atlas[index]) for index in range(len(atlas.cube.genera))])
    if out is not None:
        write_bytes(out, page.encode())
    return page


def _section(genus: GenusMap) -> validation.GenusSection:
    reference, grid, suspects = genus.model.reference, genus.cube.grid, genus.cube.suspects(genus.genus)
    lon, lat = to_lon_lat(site_centres(to_xyz(reference.lon, reference.lat), reference.site))
    mapped = outline(grid, genus.prior > 0)
    drawn = OutlineMap(tuple(shapely.total_bounds(unwrapped_shapes(np.array([mapped], object), grid.bounds))))
    drawn.shapes("mapped", mapped, "Mapped ground")
    drawn.points("site", lon, lat, "Reference site")
    for kind in ("tree", "site"):
        sites = reference.site[[each.sample for each in suspects if each.clear and each.kind == kind]]
        drawn.points(f"suspect_{kind}", lon[sites], lat[sites], f"Suspect {kind}")
    return validation.GenusSection(genus.genus, genus.cube.about(genus.genus), drawn, list(_fits(genus)), suspects)


def _fits(genus: GenusMap) -> Iterator[validation.AnalyteFit]:
    found = Departures.of(genus.model)
    for column, analyte in enumerate(genus.analytes):
        values, logged = genus.model.reference.values[:, column], bool(genus.model.transform.logged[column])
        rows = ~np.isnan(found.residual[:, column])
        observed, expected = found.observed[rows, column], found.expected[rows, column]
        errors = np.abs(np.log(observed / expected) if logged else observed - expected)
        low, high = np.nanquantile(values, [0.05, 0.95]).tolist()
        error, within = (np.median(errors), found.within_95[rows, column].mean()) if rows.any() else (np.nan, np.nan)
        yield validation.AnalyteFit(analyte, int((~np.isnan(values)).sum()), low, high, float(error), float(within))
