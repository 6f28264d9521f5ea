"""A block's verdicts, figures and reasons, as the tables that a run stores."""

from functools import cached_property

import numpy as np
import pyarrow as pa

from timbercube.cube.ragged import Ragged
from timbercube.inference.origin.lab_values.doubt import mostly_blank
from timbercube.inference.origin.testing.verdicts import NOT_REJECTED, REJECTED, VERDICTS
from timbercube.inputs.lab.remarks import Remarks
from timbercube.reports import reasons
from timbercube.reports.claim_reasons import ClaimReasons
from timbercube.reports.phrases import named
from timbercube.screening import species
from timbercube.screening.block import Block
from timbercube.screening.drifts import Drifts
from timbercube.screening.grounds import BOUNDS, columns, extent_km
from timbercube.screening.passes import blind_spots
from timbercube.screening.watch import watch_columns

_OF_THE_ROWS = [
    *("sample_id", "shipment_id", "supplier", "genus", "claim", "file", "row"),
    *("shipment_key", "counted", "thinned", "other_lab"),
    *("unsampled", "reference", "date", "volume"),
]
_OF_THE_FINDINGS = [
    *("p_value", "evidence", "analytes_used", "ruled_out", "claim_probability", "off_map", "extrapolated"),
    *("cells_claimed", "share_fitting", "best_cell"),
]
# A sample that rules out more of the map than this fits nowhere, but for rounding.
_ALL_THE_MAP = 1 - 1e-5


class Decisions:
    """`samples` are the block's as they were tested, and `found` their figures."""

    def __init__(self, block: Block, drifts: Drifts) -> None:
        self.block, self.atlas, self.alpha = block, block.test.atlas, block.test.alpha
        self.samples, self.decision = block.decide(drifts.put_in_doubt(block.samples))
        self.found, self._drifting = self.decision.found, drifts.of(self.samples)
        self._claims, self._claim = block.distinct_claims
        self._of_claims = ClaimReasons(block.grounds.table, self._claims, self._claim)
        self._cover = {genus: block.cover(genus) for genus, _ in self.samples.by_genus()}

    def checks(self) -> pa.Table:
        """A row for each sample and claimed place."""
        block, claims = self.block, self.block.claims
        cover = np.zeros((len(self.atlas.cube.genera) + 1, len(block.ground_ids)), np.float32)
        for genus, by_place in self._cover.items():
            cover[genus] = by_place
        return _table(
            {
                "sample_row": np.repeat(block.rows, claims.counts),
                "ground": block.ground_ids[claims.values],
                "verdict_code": self.decision.plot_verdict,
                "p_value": self.found.plot_p_value,
                "evidence": self.found.plot_evidence,
                "covered": cover.take(
                    np.repeat(self.samples.genus * np.int64(cover.shape[1]), claims.counts) + claims.values
                ),
            }
        )

    def table(self) -> pa.Table:
        """A row for each sample."""
        found, rows, test, verdict = self.found, self.samples.rows, self.block.test, self.decision.verdict
        of_species = [name for name in species.COLUMNS if name in rows.column_names]
        table = {name: rows[name] for name in _OF_THE_ROWS + of_species}
        table |= {name: getattr(found, name) for name in _OF_THE_FINDINGS}
        table |= {"verdict": named(VERDICTS, verdict), "verdict_code": verdict, "genus_index": self.samples.genus}
        table |= {name: getattr(self.decision, name) for name in ("firm_p_value", "doubtful", "whole")}
        table |= self._claim_columns()
        table |= dict(zip(("best_lon", "best_lat", "best_country"), self._best_fit, strict=True))
        table |= {"fault": self._faults(), "flags": self._flags(), "reason": self._reasons()}
        table["left_out"] = reasons.left_out(rows, found.analytes_used, self._usable)
        table["blind_spot"] = blind_spots(self.block, self.samples)
        if test.watch_names:
            table |= watch_columns(test.watch, test.watch_names, self.samples.genus, found)
        return _table(table | self.samples.value_columns(self.atlas.cube.analytes))

    def _claim_columns(self) -> dict[str, object]:
        claims, claim, grounds, best = self._claims, self._claim, self.block.grounds, self.found.best_plot
        place = np.append(claims.values, 0)[np.where(best < 0, -1, claims.offsets[claim] + best)]
        return {
            "covered": self._covered(),
            "plots_claimed": claims.counts[claim],
            "claim_extent_km": np.round(_extent_km(claims, grounds.table), 1)[claim],
            "best_plot": grounds.table["plot_id"].take(pa.array(place, mask=best < 0)).fill_null(""),
            "in_watched": (claims.sum(grounds.watched[claims.values] >= 0) > 0)[claim],
        }

    def _covered(self) -> np.ndarray:
        """By area; a broken or unknown plot counts as much as the claim's average plot."""
        claims, covered = self._claims, np.zeros(len(self.samples), np.float32)
        area = np.nan_to_num(self.block.grounds.table["area_ha"].to_numpy())[claims.values]
        known = claims.sum(~self.block.broken[claims.values]) / np.maximum(claims.counts, 1)
        for genus, rows in self.samples.by_genus():
            within = claims.sum(area * self._cover[genus][claims.values]) / np.maximum(claims.sum(area), 1e-12)
            covered[rows] = (known * within)[self._claim[rows]]
        return covered

    @cached_property
    def _usable(self) -> np.ndarray:
        return (~np.isnan(self.samples.values)).sum(axis=1)

    @cached_property
    def _best_fit(self) -> tuple[np.ndarray, np.ndarray, pa.Array]:
        lon, lat = np.full((2, len(self.samples)), np.nan)
        country, names, anchor = np.full(len(self.samples), -1), list[str](), self.found.best_anchor
        for index, rows in self.samples.by_genus():
            genus, rows = self.atlas[index], rows[anchor[rows] >= 0]
            lon[rows], lat[rows] = self.atlas.cube.grid.centres(genus.model.anchors.cell[anchor[rows]])
            country[rows] = len(names) + anchor[rows]
            names += genus.anchor_countries
        return lon, lat, named(names, country)

    @cached_property
    def _faults_in_testing(self) -> Remarks:
        remarks, block, analytes = Remarks(), self.block, self.atlas.cube.analytes
        self._of_claims.faults(remarks, block.broken, block.misplaced, ~self.samples.rows["unsampled"].to_numpy())
        held_back, values = self.decision.held_back[:, None], self.samples.values
        reasons.of_drift(remarks, analytes, held_back & self._drifting & ~np.isnan(values))
        reasons.of_zeros(remarks, analytes, held_back & (values == 0))
        reasons.of_slips(remarks, analytes, held_back & self.decision.slipped, values)
        return remarks

    def _faults(self) -> pa.Array:
        remarks = Remarks()
        remarks.add(*reasons.given(reasons.placed_faults(self.samples.rows)))
        remarks.extend(self._faults_in_testing, 0)
        return remarks.column(len(self.samples))

    def _reasons(self) -> pa.Array:
        remarks, found, table = Remarks(), self.found, self.samples.rows
        remarks.add(np.flatnonzero(self.decision.verdict == NOT_REJECTED), reasons.FITS)
        reasons.of_data(remarks, table, found.analytes_used, self._usable)
        remarks.extend(self._faults_in_testing, 0)
        held_back = np.flatnonzero(self.decision.held_back)
        doubted, doubts = reasons.given(table["doubt"].take(held_back))
        remarks.add(held_back[doubted], doubts)
        for genus, rows in self.samples.by_genus():
            if (partial := self.block.partial(genus)).any():
                cover, swapped = self._cover[genus], self._within_reach_if_swapped(genus)
                self._of_claims.beyond_reach(remarks, rows, partial, cover, swapped, self.atlas.cube.reach_km)
            failed = rows[found.p_value[rows] <= self.alpha]
            remarks.add(failed, self._disagreements(genus, failed))
        in_spite_of_doubt = (self.decision.verdict == REJECTED) & self.decision.doubtful
        remarks.add(np.flatnonzero(in_spite_of_doubt), reasons.FAILS_WITHOUT_DOUBTS)
        fits, nowhere = found.p_value > self.alpha, found.ruled_out > _ALL_THE_MAP
        elsewhere = np.flatnonzero(~fits & (found.best_anchor >= 0) & ~nowhere)
        remarks.add(elsewhere, reasons.best_fit(*(each.take(elsewhere) for each in self._best_fit)))
        reasons.of_fit(remarks, found.off_map, nowhere & ~fits)
        for genus, rows in self.samples.by_genus():
            cell = found.best_cell[rows]
            remarks.add(rows[(cell >= 0) & (self.atlas[genus].prior[cell] == 0)], reasons.ON_BARE_GROUND)
        self._of_claims.repairs(remarks, self.block.misplaced)
        remarks.add(*reasons.given(table["note"]))
        return remarks.column(len(self.samples))

    def _within_reach_if_swapped(self, genus: int) -> np.ndarray:
        lon, lat = columns(self.block.grounds.table, ["lon", "lat"]).T
        is_plot = self.block.grounds.table["kind"].to_numpy() == "plot"
        swapped = is_plot & (np.abs(lon) <= 90) & (self._cover[genus] == 0)
        cell = self.atlas.cube.grid.cell_at(lat[swapped], lon[swapped])
        swapped[swapped] = (cell >= 0) & self.atlas[genus].within_reach[cell]
        return swapped

    def _disagreements(self, index: int, rows: np.ndarray) -> pa.Array:
        genus = self.atlas[index]
        surface, transform = genus.cells(self.found.best_cell[rows]).surface, genus.model.transform
        values = self.samples.values[rows][:, genus.columns]
        expected, residuals = transform.inverse(surface.mean), (transform.forward(values) - surface.mean) / surface.sd
        shown, rejected = reasons.digits(transform), self.decision.verdict[rows] == REJECTED
        # A rejection does not rest on values in doubt, so it does not cite them.
        in_doubt = (self.decision.slipped[rows] | self.samples.measured.doubtful[rows])[:, genus.columns]
        residuals[in_doubt & rejected[:, None]] = np.nan
        return reasons.disagreements(genus.analytes, genus.cube.units, values, expected, residuals, shown, rejected)

    def _flags(self) -> pa.Array:
        remarks, thinned = Remarks(), self.samples.rows["thinned"].to_numpy().copy()
        test = self.block.test
        titles = next((watch.titles for watch in test.watch.values()), test.watch_names)
        self._of_claims.flags(remarks, self.block.grounds.watched, titles)
        for index, rows in self.samples.by_genus():
            genus = self.atlas[index]
            explained = [genus.summary["explained"][name] for name in genus.analytes]
            blank, most_telling = mostly_blank(self.samples.values[rows][:, genus.columns], explained)
            remarks.add(rows[blank], reasons.mostly_blank(genus.analytes, most_telling))
            thinned[rows[blank]] = False
        remarks.add(np.flatnonzero(thinned), reasons.THINNED)
        remarks.add(self._saved_by_a_region(), reasons.SAVED_BY_A_REGION)
        failed_as = self.samples.rows["failed_as"].to_numpy()
        rows = np.flatnonzero(failed_as >= 0)
        remarks.add(rows, reasons.saved_by_a_genus(named(self.atlas.cube.genera, failed_as[rows])))
        remarks.add(*reasons.given(self.samples.rows["identical"]))
        return remarks.column(len(self.samples))

    def _saved_by_a_region(self) -> np.ndarray:
        """The samples that fail on every plot that they claim, and pass on a country or region named beside them."""
        claims, is_region = self.block.claims, self.block.is_region
        if not is_region.any():
            return np.zeros(0, int)
        of_plots = claims.sum(~is_region[claims.values])
        failing = claims.sum(~is_region[claims.values] & (self.decision.plot_verdict == REJECTED))
        return np.flatnonzero((self.decision.verdict == NOT_REJECTED) & (of_plots > 0) & (failing == of_plots))


def _extent_km(claims: Ragged, places: pa.Table) -> np.ndarray:
    """The diagonal of each claim's bounds. A lone place has its own, which is right across the antimeridian too."""
    bounds = columns(places, BOUNDS)[claims.values].T
    around = np.vstack([claims.reduce(np.fmin, bounds[:2], np.nan), claims.reduce(np.fmax, bounds[2:], np.nan)])
    extent, lone = extent_km(around.T), claims.counts == 1
    extent[lone] = places["extent_km"].to_numpy()[claims.values[claims.offsets[:-1][lone]]]
    return extent


def _table(columns: dict[str, object]) -> pa.Table:
    """NaN becomes an empty cell."""
    return pa.table(
        {
            name: pa.array(each, from_pandas=True) if isinstance(each, np.ndarray) else each
            for name, each in columns.items()
        }
    )
