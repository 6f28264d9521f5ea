"""Roll a block's samples up into rows of the review queue, one for each shipment."""

from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from timbercube.cube.ragged import Ragged
from timbercube.inference.origin.constants import STAND_KM
from timbercube.inference.origin.shipments.actions import ACTIONS, INSPECT, NO_ACTION, ShipmentFacts, judge_shipments
from timbercube.inference.origin.testing.verdicts import NOT_ASSESSED, NOT_REJECTED, REJECTED, VERDICTS, shown
from timbercube.inputs.lab.remarks import Remarks
from timbercube.reports import shipment_reasons as words
from timbercube.reports.phrases import either, filled, named, text
from timbercube.reports.reasons import FITS
from timbercube.screening.decisions import Decisions
from timbercube.screening.pooled import pool

SHIPMENT_COLUMNS = [
    *("shipment_id", "verdict", "p_value", "q_value", "action", "supplier", "samples", "rejected_samples"),
    *("unassessed_samples", "worst_sample", "evidence", "plots_claimed", "cells_claimed", "claim_extent_km"),
    *("share_fitting", "best_plot", "off_map", "reason", "flags", "blind_spot", "reference", "date", "volume"),
]
# The queue is sorted by these columns, each ascending. None of them is ever empty.
QUEUE_ORDER = ("priority", "action_code", "worst_evidence", "shipment_key")
_SPECIES_DOUBT = ("", "not_rejected", "not_assessed", "rejected")
_WRONG_SPECIES = _SPECIES_DOUBT.index("rejected")
_OF_WORST = ["evidence", "plots_claimed", "cells_claimed", "claim_extent_km", "share_fitting", "best_plot", "off_map"]


def shipment_rows(decisions: Decisions, samples: pa.Table) -> pa.Table:
    """A row for each shipment of a block that holds whole shipments, in no order and with no `q_value`.

    `samples` is the block's table of decisions. `worst_row` and those of `QUEUE_ORDER` are inner columns.
    """
    return _RollUp(decisions, samples).table()


class _RollUp:
    """Arrays are by sample or by shipment. `_shipments` lists each shipment's samples, with replicates once."""

    def __init__(self, decisions: Decisions, samples: pa.Table) -> None:
        self._decisions, self._block, self._samples, self._alpha = decisions, decisions.block, samples, decisions.alpha
        counted = np.flatnonzero(self._column("counted"))
        self._keys, key = np.unique(self._column("shipment_key")[counted], return_inverse=True)
        self._shipments = Ragged.from_pairs(key, counted, len(self._keys))
        self._verdict, self._sampled = self._column("verdict_code"), ~self._column("unsampled")
        self._rejected = self._count(self._verdict == REJECTED)
        self._blindest = self._with_most(self._column("blind_spot"))
        self._most_watched = self._with_most(self._column("watch_probability"))
        self._facts = self._gather_facts()
        self._outcomes = judge_shipments(self._facts, self._alpha)

    def table(self) -> pa.Table:
        samples, outcomes, worst = self._samples, self._outcomes, self._worst
        least = self._decisions.found.least_p_value
        numbers = {
            "p_value": shown(
                outcomes.p_value, least[self._with_most(-np.where(least > 0, least, np.nan))], self._alpha
            ),
            "samples": self._count(self._sampled),
            "rejected_samples": self._rejected,
            "unassessed_samples": self._count(self._sampled & (self._verdict == NOT_ASSESSED)),
            "blind_spot": self._facts.blind_spot,
            "volume": self._column("volume")[self._with_most(self._column("volume"))],
            "worst_row": self._block.rows[worst],
            "priority": outcomes.priority,
            "action_code": outcomes.action,
            "worst_evidence": np.nan_to_num(self._column("evidence")[worst]),
            "shipment_key": self._keys,
        }
        table = {name: pa.array(values, from_pandas=True) for name, values in numbers.items()}
        given, worst_id = samples["shipment_id"].take(worst), samples["sample_id"].take(worst)
        table |= {"shipment_id": either(filled(given), given, worst_id), "worst_sample": worst_id}
        table |= {"verdict": named(VERDICTS, outcomes.verdict), "action": named(ACTIONS, outcomes.action)}
        table |= {"reason": self._reasons(), "flags": self._flags()}
        table |= {name: samples[name].take(worst) for name in _OF_WORST}
        for name in ("supplier", "reference", "date"):
            table[name] = samples[name].take(self._with_most(filled(samples[name])))
        for prefix, score in (("watch_", self._column("watch_odds")), ("species_", self._species)):
            if names := [name for name in samples.column_names if name.startswith(prefix)]:
                table |= dict(zip(names, samples.select(names).take(self._with_most(score)).columns, strict=True))
        return pa.table(dict(sorted(table.items())))

    def _gather_facts(self) -> ShipmentFacts:
        decisions, shipments, other = self._decisions, self._shipments, self._other_p_values
        p_value, firm_p_value = pool(self._block, decisions.samples, decisions.decision, shipments)
        watched = self._column("watch_probability")
        watched_sum = shipments.sum(np.nan_to_num(watched[shipments.values]))
        return ShipmentFacts(
            # A misfit on analytes that say nothing of place is no ground for an inspection either.
            p_value=np.where(self._count(~decisions.is_silent) > 0, p_value, np.nan),
            firm_p_value=firm_p_value,
            other_p_value=other[self._with_most(-other)] * self._count(~np.isnan(other)),
            blind_spot=self._column("blind_spot")[self._blindest],
            mean_watched=watched_sum / np.maximum(self._count(~np.isnan(watched)), 1),
            most_watched=watched[self._most_watched],
            rejected_watched=shipments.reduce(np.fmax, (watched * (self._verdict == REJECTED))[shipments.values], 0),
            has_unassessed=self._count(self._verdict == NOT_ASSESSED) > 0,
            has_fault=self._count(decisions.to_correct) > 0,
            has_flag=self._count(filled(self._samples["flags"])) > 0,
            forbidden=self._count(self._column("in_watched") | (self._species == _WRONG_SPECIES)) > 0,
            wide_claim=self._column("claim_extent_km")[self._blindest] > STAND_KM,
            unsampled=self._count(self._sampled) == 0,
        )

    def _reasons(self) -> pa.Array:
        remarks, samples, outcomes, worst = Remarks(), self._samples, self._outcomes, self._worst
        tested, passed = self._count(~np.isnan(self._column("p_value"))), outcomes.verdict == NOT_REJECTED
        only_together = (outcomes.p_value <= self._alpha) & (self._count(self._column("p_value") <= self._alpha) == 0)
        by_chance = passed & (self._rejected > 0)
        # The worst sample speaks for the shipment, unless it would seem to contradict it.
        contradicts = (only_together & (self._verdict[worst] == NOT_REJECTED)) | by_chance
        quoted = (outcomes.action != NO_ACTION) & ~contradicts
        # What kept a shipment from being assessed comes first.
        blocked, obstacles = self._obstacles(quoted)
        first = outcomes.verdict[blocked] == NOT_ASSESSED
        remarks.add(blocked[first], obstacles.filter(first))
        doubted = (outcomes.verdict == NOT_ASSESSED) & (outcomes.p_value <= self._alpha)
        rows = np.flatnonzero(doubted & (contradicts | ~self._facts.has_unassessed))
        remarks.add(rows, words.doubted_together(tested[rows]))
        rows = np.flatnonzero(only_together & (outcomes.verdict == REJECTED))
        remarks.add(rows, words.rejected_together(tested[rows]))
        partly = (outcomes.verdict == REJECTED) & (self._rejected > 0) & (self._rejected < tested)
        rows = np.flatnonzero(by_chance | partly)
        remarks.add(rows, words.some_fail(self._rejected[rows], tested[rows], by_chance[rows]))
        remarks.add(np.flatnonzero(passed & ~by_chance & ~quoted), FITS)
        remarks.add(np.flatnonzero(quoted), text(samples["reason"].take(worst[quoted])))
        remarks.add(blocked[~first], obstacles.filter(~first))
        lacking = filled(samples["left_out"])
        thinnest = self._with_most(lacking * 1.0 + self._column("thinned"))
        repeated = quoted & pc.equal(samples["left_out"].take(thinnest), samples["left_out"].take(worst)).to_numpy()
        rows = np.flatnonzero(lacking[thinnest] & ~repeated)
        remarks.add(rows, words.of_sample(*(samples[name].take(thinnest[rows]) for name in ("sample_id", "left_out"))))
        rows = np.flatnonzero(passed & ~np.isnan(self._facts.blind_spot))
        genus, test = self._column("genus_index")[self._blindest[rows]], self._block.test
        genera = test.atlas.cube.genera
        origins = [test.watch[index].mapped if index in test.watch else "" for index in range(len(genera))]
        origin = named(origins, genus) if test.watch_names else words.REST_OF_THE_MAP
        remarks.add(rows, words.blind_spot(self._facts.blind_spot[rows], named(genera, genus), origin))
        return remarks.column(len(worst))

    def _obstacles(self, quoted: np.ndarray) -> tuple[np.ndarray, pa.Array]:
        """What must be corrected or could not be assessed, where the worst sample was not `quoted` to say so."""
        samples = self._samples
        gravity = (self._verdict == NOT_ASSESSED) * (1.0 + self._sampled + 2 * self._decisions.to_correct)
        gravest = self._with_most(gravity)
        rows = np.flatnonzero(gravity[gravest] > gravity[self._worst] * quoted)
        sample_id, fault, reason = (samples[name].take(gravest[rows]) for name in ("sample_id", "fault", "reason"))
        return rows, words.of_sample(sample_id, either(filled(fault), fault, reason))

    def _flags(self) -> pa.Array:
        remarks, outcomes, facts, flags = Remarks(), self._outcomes, self._facts, self._samples["flags"]
        thinned = self._count(self._column("thinned")) > 0
        remarks.add(np.flatnonzero(thinned & (outcomes.verdict != REJECTED)), words.CONFIRM_THE_LAB)
        rows = np.flatnonzero(outcomes.shows_little)
        remarks.add(rows, words.shows_little(facts.wide_claim[rows], thinned[rows]))
        by_odds = (facts.other_p_value <= self._alpha) & ~facts.forbidden & ~outcomes.looks_watched
        by_odds &= outcomes.verdict != REJECTED
        # No origin is named on the strength of values in doubt.
        by_watch = self._with_most(self._column("watch_odds"))
        unsure = self._decisions.unsure[np.where(by_odds, by_watch, self._most_watched)]
        remarks.add(np.flatnonzero((outcomes.looks_watched | by_odds) & unsure), words.WATCHED_IN_DOUBT)
        rows = np.flatnonzero(outcomes.looks_watched & ~unsure)
        origin = self._likeliest_watched(self._most_watched[rows])
        remarks.add(rows, words.looks_watched(facts.most_watched[rows], origin, outcomes.action[rows] <= INSPECT))
        rows = np.flatnonzero(by_odds & ~unsure)
        remarks.add(rows, words.fits_watched_better(self._likeliest_watched(by_watch[rows])))
        return remarks.after(text(flags.take(self._with_most(filled(flags) + 2.0 * self._column("in_watched")))))

    def _likeliest_watched(self, rows: np.ndarray) -> pa.Array:
        test = self._block.test
        if not len(rows):
            return text([])
        each = np.nan_to_num([self._column(f"watch_probability_{name}")[rows] for name in test.watch_names])
        return named(next(iter(test.watch.values())).titles, each.argmax(axis=0))

    @cached_property
    def _worst(self) -> np.ndarray:
        """Each shipment's most suspect sample. One that was not assessed comes before any that passed."""
        suspicion = np.fmin(self._decisions.found.p_value, self._other_p_values)
        stands_out = (self._verdict == NOT_ASSESSED) | self._column("in_watched")
        return self._with_most(-np.where(stands_out, np.fmin(suspicion, self._alpha), suspicion))

    @cached_property
    def _other_p_values(self) -> np.ndarray:
        """Like a p-value, the inverse of the watch odds is below alpha for at most a share alpha of honest samples."""
        of_species = np.where(self._species == _WRONG_SPECIES, self._column("species_p_value"), np.nan)
        return np.fmin(1 / self._column("watch_odds").astype(np.float64), of_species)

    @cached_property
    def _species(self) -> np.ndarray:
        """Each sample's place in `_SPECIES_DOUBT`."""
        if "species_verdict" not in self._samples.column_names:
            return np.zeros(len(self._samples), int)
        return pc.index_in(self._samples["species_verdict"], text(_SPECIES_DOUBT)).fill_null(0).to_numpy()

    def _column(self, name: str) -> np.ndarray:
        """A column of the samples. Those that only a run with a watch list or photographs has are NaN in others."""
        if name.startswith(("watch_", "species_")) and name not in self._samples.column_names:
            return np.full(len(self._samples), np.nan)
        return self._samples[name].to_numpy()

    def _count(self, marked: np.ndarray) -> np.ndarray:
        return self._shipments.sum(marked[self._shipments.values])

    def _with_most(self, score: np.ndarray) -> np.ndarray:
        """Each shipment's first sample with the highest score."""
        members = self._shipments.values
        return members[self._shipments.argmax(np.nan_to_num(score[members].astype(float), nan=-np.inf))]
