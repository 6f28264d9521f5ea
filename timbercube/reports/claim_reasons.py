"""The sentences that say what is wrong with the places that samples claim."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from timbercube.cube.ragged import Ragged
from timbercube.inputs.lab.remarks import Remarks
from timbercube.reports.phrases import either, filled, named, percentage, phrase, text


class ClaimReasons:
    """`claims` lists each distinct claim's rows of `places`, and `of_sample` is each sample's claim.

    A sentence names the first place of a claim that it is about, and counts the others. Masks are over the places.
    """

    def __init__(self, places: pa.Table, claims: Ragged, of_sample: np.ndarray) -> None:
        self._places, self._claims, self._of_sample = places, claims, of_sample

    def faults(self, remarks: Remarks, broken: np.ndarray, misplaced: np.ndarray, sampled: np.ndarray) -> None:
        missing = "It claims nothing: it has no claim, and no plots carry its shipment's id. Add a claim or the plots."
        remarks.add(np.flatnonzero((self._claims.counts[self._of_sample] == 0) & sampled), missing)
        for marked, words in ((broken, " cannot be tested: "), (misplaced, " is in doubt: ")):
            rows, places, more = self._first(marked)
            remarks.add(rows, phrase(self._name(places), more, words, self._column("reason", places)))

    def beyond_reach(
        self,
        remarks: Remarks,
        among: np.ndarray,
        partial: np.ndarray,
        cover: np.ndarray,
        swapped: np.ndarray,
        reach_km: float,
    ) -> None:
        """For the samples `among`. `swapped` marks places that would be within reach with their coordinates swapped."""
        rows, places, more = self._first(partial, among)
        extent = either(cover[places] > 0, phrase(" is only ", percentage(cover[places]), " within"), " is beyond")
        hint = either(
            swapped[places], " With longitude and latitude swapped it would be within reach: check their order."
        )
        remarks.add(rows, phrase(self._name(places), more, extent, f" reach ({reach_km:g} km) of the reference.", hint))

    def repairs(self, remarks: Remarks, misplaced: np.ndarray) -> None:
        repaired = pc.equal(self._places["outcome"], "repaired").to_numpy()
        rows, places, more = self._first(repaired & ~misplaced)
        remarks.add(rows, phrase(self._name(places), more, ": ", self._column("reason", places)))
        # The reason of a repaired or misplaced plot has its remark in it already.
        sound = pc.equal(self._places["outcome"], "ok").to_numpy() & ~misplaced
        rows, places, more = self._first(filled(self._places["remark"]) & sound)
        remarks.add(rows, phrase(self._name(places), more, ": ", self._column("remark", places)))

    def flags(self, remarks: Remarks, watched: np.ndarray, watch_names: Sequence[str]) -> None:
        """`watched` is the origin that each place lies in, or -1."""
        rows, places, more = self._first(watched >= 0)
        origin = named(watch_names, watched[places])
        remarks.add(rows, phrase(self._name(places), more, " lies in the watched origin ", origin, "."))
        rows, places, more = self._first(filled(self._places["flags"]))
        remarks.add(rows, phrase(self._column("flags", places), more))

    def unusable(self, marked: np.ndarray) -> tuple[np.ndarray, pa.Array]:
        """The samples that claim a marked place, and a flag for each. So too in `not_forest`."""
        rows, places, more = self._first(marked)
        return rows, phrase(self._name(places), more, " cannot be used as it stands. Ask for a corrected file.")

    def not_forest(self, marked: np.ndarray, forest_share: np.ndarray) -> tuple[np.ndarray, pa.Array]:
        rows, places, more = self._first(marked)
        shown = phrase(
            " was not forest in 2020: the forest map shows ", percentage(forest_share[places]), " of it as such."
        )
        return rows, phrase(self._name(places), more, shown, " Check its outline, or ask for evidence of the stand.")

    def _first(self, marked: np.ndarray, among: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray, pa.Array]:
        """The samples that claim any marked place, the first such place of each, and words for the others."""
        some = self._claims.where(marked[self._claims.values])
        rows = np.arange(len(self._of_sample)) if among is None else among
        rows = rows[some.counts[self._of_sample[rows]] > 0]
        claims = self._of_sample[rows]
        others = some.counts[claims] - 1
        return rows, some.values[some.offsets[claims]], either(others > 0, phrase(" (and ", others, " more)"))

    def _column(self, name: str, places: np.ndarray) -> pa.Array:
        return text(self._places[name].take(places))

    def _name(self, places: np.ndarray) -> pa.Array:
        file, plot = self._column("file", places), self._column("plot_id", places)
        in_file = either(filled(plot), phrase("Plot ", plot, " of ", file), phrase("The plot file ", file))
        is_region = pc.equal(self._column("kind", places), "region").to_numpy(zero_copy_only=False)
        return either(filled(file), in_file, either(is_region, plot, phrase("The claim ", plot)))
