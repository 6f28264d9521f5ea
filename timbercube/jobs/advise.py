"""Say where new reference samples would improve a cube most."""

from collections.abc import Sequence
from functools import partial

import pandas as pd

from timbercube.atlas import Atlas, GenusMap
from timbercube.errors import InputError
from timbercube.inputs.gazetteer import Gazetteer
from timbercube.inputs.lab.genera import latin
from timbercube.inputs.plots import read_plots
from timbercube.inputs.sources import Gathered, PlotInput, gather_plots
from timbercube.locations import Location
from timbercube.runs.study_folder import Results, deliver
from timbercube.screening.watch import Watched

MOST_ADVISED = 200
GEOJSON = "sites.geojson"


def advise(
    cube: Location,
    out: Location | None = None,
    *,
    sites: int = 20,
    watch: str | Sequence[str] = (),
    genera: str | Sequence[str] = (),
    candidates: PlotInput | None = None,
    regions: PlotInput | None = None,
    overwrite: bool = False,
) -> pd.DataFrame:
    """List the places where new reference samples would improve a cube most.

    Parameters
    ----------
    out : a new folder for the sites, the map and the report. Without it, nothing is written.
    sites : how many sites to advise.
    watch : the countries or `regions` whose map should improve. By default, all mapped ground.
    genera : the genera to sample. By default, all.
    candidates : the points or plots that can be sampled. By default, anywhere on that ground.

    Returns
    -------
    A row for each site, best first.

    Examples
    --------
    >>> timbercube.advise("demo/cube.zarr", sites=3)["rank"].tolist()
    [1, 2, 3]
    """
    if not 1 <= sites <= MOST_ADVISED:
        raise InputError(f"{sites} sites are asked for. Give --sites from 1 to {MOST_ADVISED}.")
    atlas, offered, named = Atlas.open(cube), gather_plots(candidates), gather_plots(regions)
    known, watch = atlas.cube.genera, _names(watch)
    genera = sorted({latin(name.capitalize()) for name in _names(genera)} or known)
    if unknown := set(genera) - set(known):
        raise InputError(f"--genus names {min(unknown)}, but the cube has {', '.join(known)}.")

    def work() -> Results:
        return _advise([atlas[known.index(name)] for name in genera], sites, watch, Gazetteer(named), offered)

    inputs = {"cube": atlas.record, "candidates": offered.record, "regions": named.record}
    identity = {"options": {"sites": sites, "watch": watch, "genera": genera}, "inputs": inputs}
    return deliver(work, out, "advise", ["sites"], identity, overwrite, [GEOJSON])["sites"]


def _names(given: str | Sequence[str]) -> list[str]:
    return [name.strip() for name in (given.split(",") if isinstance(given, str) else given) if name.strip()]


def _advise(maps: list[GenusMap], count: int, watch: list[str], gazetteer: Gazetteer, offered: Gathered) -> Results:
    # Torch and matplotlib take seconds to import, which a repeated command is spared.
    from timbercube.reports import advised_sites, figures_maps
    from timbercube.training.origin.advice import advise_sites

    cube, watched, candidates, notes = maps[0].cube, None, None, []
    if watch:
        Watched(watch, gazetteer)  # Refuses unknown names as `screen` does.
        watched = gazetteer.shape(sorted({each for name in watch for each in gazetteer.find(name)}))
        notes += advised_sites.beyond_bounds(cube.grid, watched)
    if offered.source is not None:
        plots = read_plots(offered.source)
        notes += advised_sites.broken_candidates(plots)
        candidates = plots.loc[plots.outcome != "error", ["lon", "lat", "plot_id"]]
        if candidates.empty:
            raise InputError(" ".join(["No candidate can be used.", *notes[-1:]]))
    advice = advise_sites(maps, count, watched, candidates)
    notes += advised_sites.too_few_places(len(advice.sites), count)
    draw = partial(figures_maps.advice, watch, cube.grid, advice.removed, advice.sites, *advice.sampled)
    files = {GEOJSON: advised_sites.geojson(advice.sites, cube.simulated)}
    figures = [("advice", "", draw)]
    return Results({"sites": advice.sites}, figures, "advice.html", {"notes": notes}, cube.simulated, files)
