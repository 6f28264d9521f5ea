"""A block's verdicts, figures and reasons, as the tables that a run stores."""

from dataclasses import replace
from functools import cached_property

import numpy as np
import pyarrow as pa

from timbercube.cube.ragged import Ragged
from timbercube.inference.origin.decision import HeldBack
from timbercube.inference.origin.fit.information import mostly_blank
from timbercube.inference.origin.fit.measurements import take_cells
from timbercube.inference.origin.lab_values.readings import MISTAKES
from timbercube.inference.origin.testing.blind_spots import blind_spot
from timbercube.inference.origin.testing.verdicts import NOT_REJECTED, REJECTED, VERDICTS, shown
from timbercube.inputs.lab.remarks import Remarks
from timbercube.reports import reasons
from timbercube.reports.claim_reasons import ClaimReasons
from timbercube.reports.phrases import either, named
from timbercube.samples.prepared import with_columns
from timbercube.screening import species
from timbercube.screening.block import Block
from timbercube.screening.drifts import Drifts
from timbercube.screening.grounds import BOUNDS, columns, extent_km
from timbercube.screening.watch import watch_columns

_OF_THE_ROWS = [
    *("sample_id", "shipment_id", "supplier", "genus", "claim", "file", "row"),
    *("shipment_key", "counted", "thinned", "other_lab"),
    *("unsampled", "reference", "date", "volume"),
]
_OF_THE_FINDINGS = [
    *("evidence", "analytes_used", "ruled_out", "claim_probability", "off_map"),
    *("cells_claimed", "share_fitting", "best_cell"),
]
# A sample that rules out more of the map than this fits nowhere, but for rounding.
_ALL_THE_MAP = 1 - 1e-5


class Decisions:
    """`samples` are the block's with the values that were tested, and `found` their figures.

    `to_correct` marks the samples for which the lab or the supplier must correct something. `unsure` marks those
    whose figures may rest on wrong values, and `is_silent` those that fail only on analytes that say nothing of place.
    """

    def __init__(self, block: Block, drifts: Drifts) -> None:
        self.block, self.atlas, self.alpha = block, block.test.atlas, block.test.alpha
        given, decision = block.decide(drifts.put_in_doubt(block.samples))
        self.samples = replace(given, measured=replace(given.measured, values=decision.values))
        self.decision, self.found, self._given = decision, decision.found, given
        self._claims, self._claim = block.distinct_claims
        self._of_claims = ClaimReasons(block.grounds.table, self._claims, self._claim)
        self._by_genus = self.samples.by_genus()
        self._cover = {genus: block.cover(genus) for genus, _ in self._by_genus}

        tested, held_back = ~np.isnan(self.samples.values), decision.held_back[:, None] == HeldBack.BY_DOUBT
        self._drifting, self._zeros = held_back & drifts.of(given) & tested, held_back & (self.samples.values == 0)
        self._has_error = decision.fails_plainly & np.isin(decision.cause, MISTAKES)
        self.is_silent = decision.held_back == HeldBack.BY_SILENT_ANALYTES
        self._odd = given.measured.odd.any(axis=1)
        unsound = self._claims.sum((block.broken | block.misplaced)[self._claims.values]) > 0
        claims_nothing = (block.claims.counts == 0) & ~given.rows["unsampled"].to_numpy()
        self.unsure = (
            decision.doubtful | given.rows["faulty"].to_numpy() | (self._odd & (decision.verdict != NOT_REJECTED))
        )
        self.to_correct = given.rows["faulty"].to_numpy() | unsound[self._claim] | claims_nothing
        self.to_correct |= self._odd | self._has_error | (self._drifting | self._zeros).any(axis=1)

    def checks(self) -> pa.Table:
        """A row for each sample and tested place."""
        block, claims = self.block, self.block.claims
        cover = np.zeros((len(self.atlas.cube.genera) + 1, len(block.ground_ids)), np.float32)
        for genus, by_place in self._cover.items():
            cover[genus] = by_place
        return _table(
            {
                "sample_row": np.repeat(block.rows, claims.counts),
                "ground": block.ground_ids[claims.values],
                "verdict_code": self.decision.plot_verdict,
                "p_value": shown(
                    self.found.plot_p_value, np.repeat(self.found.least_p_value, claims.counts), self.alpha
                ),
                "evidence": self.found.plot_evidence,
                "covered": cover.take(
                    np.repeat(self.samples.genus * np.int64(cover.shape[1]), claims.counts) + claims.values
                ),
            }
        )

    def table(self) -> pa.Table:
        """A row for each sample."""
        found, rows, test, decision = self.found, self.samples.rows, self.block.test, self.decision
        of_species = [name for name in species.COLUMNS if name in rows.column_names]
        table = {name: rows[name] for name in _OF_THE_ROWS + of_species}
        table |= {name: getattr(found, name) for name in _OF_THE_FINDINGS}
        table |= {
            "p_value": shown(found.p_value, found.least_p_value, self.alpha),
            "firm_p_value": decision.firm.p_value,
        }
        table |= {"verdict": named(VERDICTS, decision.verdict), "verdict_code": decision.verdict}
        table |= {name: getattr(decision, name) for name in ("doubtful", "whole", "may_accuse")}
        table |= {"extrapolated": found.p_value < found.least_p_value, "genus_index": self.samples.genus}
        table |= self._claim_columns() | self._sentences() | {"blind_spot": self._blind_spots()}
        table |= dict(zip(("best_lon", "best_lat", "best_country"), self._best_fit, strict=True))
        if test.watch_names:
            table |= watch_columns(test.watch, test.watch_names, self.samples.genus, found)
        return _table(table | self.samples.value_columns(self.atlas.cube.analytes))

    def _blind_spots(self) -> np.ndarray:
        """Of each sample's claim, on the analytes that it has. NaN where there was nothing to test."""
        found, test = np.full(len(self.samples), np.nan, np.float32), self.block.test
        for genus, panel, rows, _ in self._given.by_panel(self.atlas):
            claims = self.block.claims_on(genus.index, rows)
            found[rows] = blind_spot(panel, claims, self.alpha, test.watch[genus.index].weights)
        return found

    def _claim_columns(self) -> dict[str, object]:
        claims, claim, grounds, best = self._claims, self._claim, self.block.grounds, self.found.best_plot
        tested = self.block.tested_places
        place = np.append(tested.values, 0)[np.where(best < 0, -1, tested.offsets[claim] + best)]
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
        for genus, rows in self._by_genus:
            within = claims.sum(area * self._cover[genus][claims.values]) / np.maximum(claims.sum(area), 1e-12)
            covered[rows] = (known * within)[self._claim[rows]]
        return covered

    @cached_property
    def _best_fit(self) -> tuple[np.ndarray, np.ndarray, pa.Array]:
        lon, lat = np.full((2, len(self.samples)), np.nan)
        country, names, anchor = np.full(len(self.samples), -1), list[str](), self.found.best_anchor
        for index, rows in self._by_genus:
            genus, rows = self.atlas[index], rows[anchor[rows] >= 0]
            lon[rows], lat[rows] = self.atlas.cube.grid.centres(genus.model.anchors.cell[anchor[rows]])
            country[rows] = len(names) + anchor[rows]
            names += genus.anchor_countries
        return lon, lat, named(names, country)

    def _sentences(self) -> dict[str, pa.Array]:
        """The columns of text. In a `reason`, whatever kept the sample from being assessed comes first."""
        decision, block, size, analytes = self.decision, self.block, len(self.samples), self.atlas.cube.analytes
        passed, errors = decision.verdict == NOT_REJECTED, reasons.gross_errors(analytes, decision, self._given.values)
        # The odd value of a sample that passes without it is a flag, and no fault.
        rows = with_columns(self.samples.rows, odd_value=either(passed, "", self.samples.rows["odd_value"]))
        faults, reason = Remarks(), Remarks()
        faults.add(*reasons.given(reasons.placed_faults(rows)))
        self._of_claims.faults(faults, block.broken, block.misplaced, ~rows["unsampled"].to_numpy())
        of_the_lab, other_doubts = reasons.held_back(analytes, rows, decision, self._drifting, self._zeros)
        faults.extend(of_the_lab, 0)
        left_out = reasons.left_out(rows, self.found.analytes_used, (~np.isnan(self.samples.values)).sum(axis=1))

        reason.add(np.flatnonzero(passed), reasons.FITS)
        reason.extend(faults, 0)
        reason.add(*reasons.given(rows["untested"]))
        reason.extend(other_doubts, 0)
        for genus, mine in self._by_genus:
            if (partial := block.partial(genus)).any():
                cover, swapped = self._cover[genus], self._within_reach_if_swapped(genus)
                self._of_claims.beyond_reach(reason, mine, partial, cover, swapped, self.atlas.cube.reach_km)
        for column in (left_out, errors):
            reason.add(*reasons.given(column))
        self._of_the_fit(reason)
        self._of_claims.repairs(reason, block.misplaced)
        reason.add(*reasons.given(rows["note"]))
        return {
            "fault": faults.column(size),
            "reason": reason.column(size),
            "left_out": left_out,
            "flags": self._flags(errors),
        }

    def _of_the_fit(self, remarks: Remarks) -> None:
        found, decision = self.found, self.decision
        for genus, rows in self._by_genus:
            failed = rows[(found.p_value[rows] <= self.alpha) & ~self.is_silent[rows]]
            remarks.add(failed, self._disagreements(genus, failed))
        remarks.add(np.flatnonzero((decision.verdict == REJECTED) & decision.doubtful), reasons.FAILS_WITHOUT_DOUBTS)
        # Where a sample fits instead is an accusation too, so it is not said of values in doubt.
        misfit, nowhere = ~(found.p_value > self.alpha) & ~self.unsure, found.ruled_out > _ALL_THE_MAP
        elsewhere = np.flatnonzero(misfit & (found.best_anchor >= 0) & ~nowhere)
        remarks.add(elsewhere, reasons.best_fit(*(each.take(elsewhere) for each in self._best_fit)))
        reasons.of_fit(remarks, np.where(self.unsure, np.nan, found.off_map), nowhere & misfit)
        for genus, rows in self._by_genus:
            cell = found.best_cell[rows]
            remarks.add(rows[(cell >= 0) & (self.atlas[genus].prior[cell] == 0)], reasons.ON_BARE_GROUND)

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
        values = take_cells(self.samples.values, rows, genus.columns)
        expected, residuals = transform.inverse(surface.mean), (transform.forward(values) - surface.mean) / surface.sd
        digits, rejected = reasons.digits(transform), self.decision.verdict[rows] == REJECTED
        # A rejection does not rest on values in doubt, so it does not cite them.
        in_doubt = take_cells(self.samples.measured.doubtful, rows, genus.columns)
        residuals[in_doubt & rejected[:, None]] = np.nan
        return reasons.disagreements(genus.analytes, genus.cube.units, values, expected, residuals, digits, rejected)

    def _flags(self, errors: pa.Array) -> pa.Array:
        remarks, thinned = Remarks(), self.samples.rows["thinned"].to_numpy().copy()
        test, decision = self.block.test, self.decision
        titles = next((watch.titles for watch in test.watch.values()), test.watch_names)
        self._of_claims.flags(remarks, self.block.grounds.watched, titles)
        for index, rows in self._by_genus:
            genus = self.atlas[index]
            values = take_cells(self.samples.values, rows, genus.columns)
            blank, most_telling = mostly_blank(values, genus.panels.explained)
            remarks.add(rows[blank], reasons.mostly_blank(genus.analytes, most_telling))
            thinned[rows[blank]] = False
        remarks.add(np.flatnonzero(thinned), reasons.THINNED)
        remarks.add(self._saved_by_a_region(), reasons.SAVED_BY_A_REGION)
        rows = np.flatnonzero(decision.fails_plainly & (self.samples.genus != self.block.samples.genus))
        remarks.add(rows, reasons.saved_by_a_genus(named(self.atlas.cube.genera, self.block.samples.genus[rows])))
        rows = np.flatnonzero(self._has_error)
        remarks.add(rows, reasons.measure_again(errors.take(rows), decision.cause[rows]))
        rows = np.flatnonzero(self._odd & (decision.verdict == NOT_REJECTED))
        remarks.add(rows, reasons.passes_without(self.samples.rows["odd_value"].take(rows)))
        remarks.add(np.flatnonzero(decision.fails_at_face_value), reasons.ONLY_WITH_UNCERTAINTY)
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
