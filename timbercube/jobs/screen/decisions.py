"""A block's verdicts, figures and reasons, as the tables that a run stores."""

from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from timbercube.cube.ragged import Ragged
from timbercube.inference.origin.verdicts import NOT_ASSESSED, REGION_COVER, REJECTED, VERDICTS, verdict
from timbercube.inputs.analytes import kind, label
from timbercube.inputs.lab.remarks import Remarks
from timbercube.jobs.screen import species
from timbercube.jobs.screen.batch import Drifts
from timbercube.jobs.screen.block import Block
from timbercube.jobs.screen.grounds import BOUNDS, columns, extent_km
from timbercube.jobs.screen.watch import watch_columns
from timbercube.reports import reasons
from timbercube.reports.phrases import either, filled, named, percentage, phrase, position, rounded, text
from timbercube.runs.samples import digits

# An analyte is named as disagreeing from this many standard deviations.
DISAGREES = 2
MOST_NAMED = 3
SLIP_FACTOR = 50
STRAY_FACTOR = 5


class Decisions:
    """Arrays are by sample, or by check: one sample with one claimed ground."""

    def __init__(self, block: Block, drifts: Drifts | dict[str, np.ndarray]) -> None:
        drifts = drifts.masks if isinstance(drifts, Drifts) else drifts
        self.block, self.samples, self.claims, self.cube = block, block.samples, block.claims, block.test.atlas.cube
        self.found, self.cover, self.alpha = block.measure(), block.cover(), block.test.alpha
        self.is_region = self._of_checks("kind", "region")
        self.broken = self._of_checks("outcome", "error")
        self.partial = ~self.broken & (self.cover < np.where(self.is_region, REGION_COVER, 1))
        self.misplaced = block.grounds.table["misplaced"].fill_null(False).to_numpy()[self.claims.values]
        tested = ~(self.broken | self.partial | self.misplaced)
        whole = (self.claims.sum(~tested) == 0) & (self.claims.counts > 0)
        suspect = filled(self.samples.rows["fault"])
        rejected = ~suspect & whole & (self.found.p_value <= self.alpha)
        self.drifted = self._resting_on(self._drifting(drifts, rejected))
        self.slipped = self._resting_on(self._lone_slips(np.flatnonzero(rejected & ~self.drifted.any(axis=1))))
        suspect |= (self.drifted | self.slipped).any(axis=1)
        self.verdict = verdict(self.found.p_value, self.alpha, whole, suspect)
        self.check_verdict = verdict(self.found.plot_p_value, self.alpha, tested, suspect[self.claims.owners])

    def checks(self) -> pa.Table:
        table = {"sample_row": self.block.rows[self.claims.owners], "ground": self.block.ground_ids[self.claims.values]}
        table |= {"verdict_code": self.check_verdict, "p_value": self.found.plot_p_value}
        return _table(table | {"evidence": self.found.plot_evidence, "covered": self.cover})

    def table(self) -> pa.Table:
        found, claims, rows, test = self.found, self.claims, self.samples.rows, self.block.test
        kept = ["sample_id", "shipment_id", "supplier", "genus", "claim", "file", "row", "shipment_key", "counted"]
        table = {name: rows[name] for name in kept + [name for name in species.COLUMNS if name in rows.column_names]}
        same = ["p_value", "evidence", "analytes_used", "ruled_out", "claim_probability", "off_map", "extrapolated"]
        table |= {name: getattr(found, name) for name in [*same, "cells_claimed", "share_fitting", "best_cell"]}
        table |= {"verdict": named(VERDICTS, self.verdict), "verdict_code": self.verdict, "covered": self._covered()}
        bounds = columns(self.block.grounds.table, BOUNDS)[claims.values].T
        around = np.vstack([claims.reduce(np.fmin, bounds[:2], np.nan), claims.reduce(np.fmax, bounds[2:], np.nan)])
        table |= {"plots_claimed": claims.counts, "claim_extent_km": np.round(extent_km(around.T), 1)}
        table |= dict(zip(("best_lon", "best_lat", "best_country"), self._best_fit, strict=True))
        best = np.append(claims.values, 0)[np.where(found.best_plot < 0, -1, claims.offsets[:-1] + found.best_plot)]
        table["best_plot"] = (
            self.block.grounds.table["plot_id"].take(pa.array(best, mask=found.best_plot < 0)).fill_null("")
        )
        faults = self._faults()
        table |= {"fault": faults, "flags": self._flags(), "reason": self._reasons(), "genus_index": self.samples.genus}
        table["in_watched"] = claims.sum(self.block.grounds.watched[claims.values] >= 0) > 0
        if test.watch_names:
            table |= watch_columns(test.watch, test.watch_names, self.samples.genus, found)
        return _table(table | self.samples.value_columns(self.cube.analytes))

    def _of_checks(self, column: str, value: str) -> np.ndarray:
        return pc.equal(self.block.grounds.table[column], value).to_numpy()[self.claims.values]

    def _drifting(self, drifts: dict[str, np.ndarray], rejected: np.ndarray) -> np.ndarray:
        blanked = np.zeros(self.samples.values.shape, bool)
        for lab, drifting in drifts.items():
            blanked[rejected & pc.equal(self.samples.rows["lab"], lab).to_numpy()] = drifting
        return blanked & ~np.isnan(self.samples.values)

    def _lone_slips(self, rows: np.ndarray) -> np.ndarray:
        """A slipped unit can stay near an element's wide natural range, but not near what the claim expects."""
        blanked, values = np.zeros(self.samples.values.shape, bool), self.samples.values[rows]
        elements = np.array([kind(name) == "element" for name in self.cube.analytes])
        residuals, expected = self.block.residuals(rows, self.found.best_cell[rows])
        with np.errstate(all="ignore"):
            factor = np.exp(np.abs(np.log(values / expected))) * elements
        # A smaller slip, such as a decimal point, shows by making the sample fit no mapped ground at all.
        stray = (self.found.off_map[rows, None] > reasons.OFF_MAP_DOMINATES) & (np.abs(residuals) >= 2 * DISAGREES)
        far = factor >= np.where(stray, STRAY_FACTOR, SLIP_FACTOR)
        blanked[rows] = far & (far.sum(axis=1, keepdims=True) == 1)
        return blanked

    def _resting_on(self, blanked: np.ndarray) -> np.ndarray:
        """Those of the marked values, over (sample, analyte), without which a sample's rejection falls."""
        if blanked.any():
            stands = self.block.without(blanked).measure().p_value <= self.alpha
            blanked[np.flatnonzero(blanked.any(axis=1))[stands]] = False
        return blanked

    def _covered(self) -> np.ndarray:
        """By area; a broken or unknown plot counts as much as the claim's average plot."""
        area = np.nan_to_num(self.block.grounds.table["area_ha"].to_numpy())[self.claims.values]
        known = self.claims.sum(~self.broken) / np.maximum(self.claims.counts, 1)
        return (known * self.claims.sum(area * self.cover) / np.maximum(self.claims.sum(area), 1e-12)).astype(
            np.float32
        )

    @cached_property
    def _best_fit(self) -> tuple[np.ndarray, np.ndarray, pa.Array]:
        (lon, lat), country, names = (
            np.full((2, len(self.samples)), np.nan),
            np.full(len(self.samples), -1),
            list[str](),
        )
        for index, rows in self.samples.by_genus():
            genus, rows = self.block.test.atlas[index], rows[self.found.best_anchor[rows] >= 0]
            lon[rows], lat[rows] = self.cube.grid.centres(genus.model.anchors.cell[self.found.best_anchor[rows]])
            country[rows] = len(names) + self.found.best_anchor[rows]
            names += genus.anchor_countries
        return lon, lat, named(names, country)

    def _first(self, checks: np.ndarray) -> tuple[np.ndarray, np.ndarray, pa.Array]:
        """The samples with any of these checks, the first such check, and words for the others."""
        some = Ragged(self.claims.offsets, np.arange(len(checks))).where(checks)
        rows = np.flatnonzero(some.counts)
        more = either(some.counts[rows] > 1, phrase(" (and ", some.counts[rows] - 1, " more)"))
        return rows, some.values[some.offsets[rows]], more

    def _ground(self, column: str, checks: np.ndarray) -> pa.Array:
        return text(self.block.grounds.table[column].take(self.claims.values[checks]))

    def _name(self, checks: np.ndarray) -> pa.Array:
        file, plot = self._ground("file", checks), self._ground("plot_id", checks)
        in_file = either(filled(plot), phrase("Plot ", plot, " of ", file), phrase("The plot file ", file))
        return either(filled(file), in_file, either(self.is_region[checks], plot, phrase("The claim ", plot)))

    @cached_property
    def _claim_faults(self) -> Remarks:
        remarks = Remarks()
        missing = "It claims nothing: it has no claim, and no plots carry its shipment's id. Add a claim or the plots."
        remarks.add(np.flatnonzero(self.claims.counts == 0), missing)
        rows, checks, more = self._first(self.broken)
        remarks.add(rows, phrase(self._name(checks), more, " cannot be tested: ", self._ground("reason", checks)))
        rows, checks, more = self._first(self.misplaced)
        remarks.add(rows, phrase(self._name(checks), more, " is in doubt: ", self._ground("reason", checks)))
        for column in np.flatnonzero(self.drifted.any(axis=0)):
            remarks.add(
                np.flatnonzero(self.drifted[:, column]),
                f"Most suppliers' samples sit off their claims on {label(self.cube.analytes[column])}, and the "
                "disagreement rests on that. Have the lab check its calibration.",
            )
        rows, analyte = np.nonzero(self.slipped)
        name, value = named(self.cube.analytes, analyte), rounded(self.samples.values[rows, analyte], 6)
        rule = (
            ", many times off what the claim expects, and the disagreement rests on that. Check the unit and the sign."
        )
        remarks.add(rows, phrase(name, " is ", value, rule))
        return remarks

    def _faults(self) -> pa.Array:
        remarks = Remarks()
        remarks.add(*reasons.given(reasons.placed_faults(self.samples.rows)))
        remarks.extend(self._claim_faults, 0)
        return remarks.column(len(self.samples))

    def _reasons(self) -> pa.Array:
        remarks, found, mapped = Remarks(), self.found, self.samples.genus >= 0
        remarks.add(np.flatnonzero((found.p_value > self.alpha) & (self.verdict != NOT_ASSESSED)), "It fits the claim.")
        reasons.of_data(remarks, self.samples.rows, found.analytes_used, (~np.isnan(self.samples.values)).sum(axis=1))
        remarks.extend(self._claim_faults, 0)
        rows, checks, more = self._first(self.partial & mapped[self.claims.owners])
        extent = either(
            self.cover[checks] > 0, phrase(" is only ", percentage(self.cover[checks]), " within"), " is beyond"
        )
        remarks.add(
            rows, phrase(self._name(checks), more, extent, f" reach ({self.cube.reach_km:g} km) of the reference.")
        )
        self._disagreements(remarks, np.flatnonzero(found.p_value <= self.alpha))
        nowhere = found.ruled_out > 1 - 1e-5
        elsewhere = np.flatnonzero(~(found.p_value > self.alpha) & (found.best_anchor >= 0) & ~nowhere)
        lon, lat, country = (each.take(elsewhere) for each in self._best_fit)
        where = phrase(position(lon, lat), either(filled(country), phrase(" (", country, ")")))
        remarks.add(elsewhere, phrase("It fits best near ", where, "."))
        reasons.of_fit(remarks, found.off_map, nowhere & ~(found.p_value > self.alpha))
        for index, rows in self.samples.by_genus():
            bare = rows[(found.best_cell[rows] >= 0) & (self.block.test.atlas[index].prior[found.best_cell[rows]] == 0)]
            remarks.add(
                bare,
                "The claim's best-fitting ground is at sea or outside the genus range, and was tested all the same.",
            )
        rows, checks, more = self._first(self._of_checks("outcome", "repaired") & ~self.misplaced)
        remarks.add(rows, phrase(self._name(checks), more, ": ", self._ground("reason", checks)))
        remarks.add(*reasons.given(self.samples.rows["note"]))
        return remarks.column(len(self.samples))

    def _disagreements(self, remarks: Remarks, rows: np.ndarray) -> None:
        residuals, expected = self.block.residuals(rows, self.found.best_cell[rows])
        size = np.nan_to_num(np.abs(residuals), nan=-1)
        shown = np.full((len(self.cube.genera), len(self.cube.analytes)), 3)
        for index, _ in self.samples.by_genus():
            shown[index, self.block.test.atlas[index].columns] = digits(self.block.test.atlas[index])
        labels = [label(name) for name in self.cube.analytes]
        units = [f" {self.cube.units[name]}" if name in self.cube.units else "" for name in self.cube.analytes]
        listed, each = Remarks(), np.arange(len(rows))
        for rank, analyte in enumerate(np.argsort(-size, axis=1).T[:MOST_NAMED]):
            some = each[size[each, analyte] >= (DISAGREES if rank else 0)]
            analyte, places = analyte[some], shown[self.samples.genus[rows[some]], analyte[some]]
            measured, wanted = self.samples.values[rows[some], analyte], expected[some, analyte]
            figures = rounded(measured, places), named(units, analyte), " where ", rounded(wanted, places)
            listed.add(some, phrase(named(labels, analyte), " is ", *figures, " is expected"))
        subject = either(
            self.verdict[rows] == REJECTED, "It does not fit the claim", "What could be tested does not fit"
        )
        jointly = either(size.max(axis=1, initial=0) < DISAGREES, ", on its analytes together; the farthest: ", ": ")
        remarks.add(rows, phrase(subject, jointly, listed.column(len(rows), "; "), "."))

    def _flags(self) -> pa.Array:
        remarks, grounds = Remarks(), self.block.grounds
        rows, checks, more = self._first(grounds.watched[self.claims.values] >= 0)
        origin = named(self.block.test.watch_names, grounds.watched[self.claims.values[checks]])
        remarks.add(rows, phrase(self._name(checks), more, " lies in the watched origin ", origin, "."))
        rows, checks, more = self._first(filled(grounds.table["flags"])[self.claims.values])
        remarks.add(rows, phrase(self._ground("flags", checks), more))
        for index, rows in self.samples.by_genus():
            genus = self.block.test.atlas[index]
            telling = -np.log1p(-np.minimum(list(genus.summary["explained"].values()), 0.99))
            blank = np.isnan(self.samples.values[rows][:, genus.columns])
            gamed = np.flatnonzero((blank @ telling > telling.sum() / 2) & ~blank.all(axis=1))
            most = named([label(name) for name in genus.analytes], (blank[gamed] * telling).argmax(axis=1))
            remarks.add(
                rows[gamed], phrase("The analytes that say most about place, such as ", most, ", are blank or unused.")
            )
        remarks.add(*reasons.given(self.samples.rows["identical"]))
        return remarks.column(len(self.samples))


def _table(columns: dict[str, object]) -> pa.Table:
    """NaN becomes an empty cell."""
    return pa.table(
        {
            name: pa.array(each, from_pandas=True) if isinstance(each, np.ndarray) else each
            for name, each in columns.items()
        }
    )
