"""The tasks that locate a block of samples, or of shipments or suppliers, and store the results."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from timbercube.atlas import Atlas
from timbercube.cube.ragged import Ragged
from timbercube.inference.origin.whereabouts.coarse import Summariser, Summary
from timbercube.inference.origin.whereabouts.locating import REGION_LEVEL, locate
from timbercube.inputs.lab.remarks import Remarks
from timbercube.jobs.locate.origins import CellOrigins, Origins
from timbercube.reports import joint_origins as joint_reasons
from timbercube.reports import reasons
from timbercube.reports.phrases import named
from timbercube.runs import groups, posteriors
from timbercube.runs.folder import RunFolder
from timbercube.runs.parts import part_name, read_stored_part, write_part
from timbercube.samples.prepared import Samples

PLACES = ("lon", "lat", "mode_lon", "mode_lat", "region_km2", "off_map")
ALPHA = 1 - REGION_LEVEL
LEAST_PROBABILITY = 0.001
MEMBER_COLUMNS = ["sample_id", "genus", "shipment_id", "supplier", "fault", "reason", "says_nothing"]


def public_tables(by: str | None) -> dict[str, list[str]]:
    name = groups.GROUP_COLUMNS[by] if by else "sample_id"
    about = ["samples", "samples_used", "one_origin", "one_origin_p_value"] if by else ["analytes_used"]
    return {
        "locations": [name, *PLACES, "reason", "genus", *about, "country", "country_probability"],
        "origins": [name, "region", "kind", "probability"],
    }


@dataclass(frozen=True)
class LocateBlock:
    """Which part a task writes. `first_row` is the row of locations.csv at which it begins."""

    atlas: Atlas
    folder: RunFolder
    number: int
    first_row: int
    with_maps: bool


def locate_samples(block: LocateBlock, samples: Samples, by_genus: dict[int, tuple[Origins, Summariser]]) -> None:
    found, used = _Found(block, len(samples)), np.zeros(len(samples), np.int32)
    silent = samples.say_nothing_of_place(block.atlas)
    for genus, panel, rows, values in samples.by_panel(block.atlas):
        used[rows], (origins, summariser) = panel.used(values), by_genus[genus.index]
        for summary in summariser.summarise(panel, values):
            found.add(Summary(rows[summary.rows], summary.places, summary.probability), origins, silent)
        if found.maps:
            for some, located in locate(panel, genus.mapped, values, ALPHA):
                found.maps.add(rows[some], located)

    remarks = Remarks()
    reasons.of_data(remarks, samples.rows, used, (~np.isnan(samples.values)).sum(axis=1))
    reasons.of_no_basis(remarks, silent)
    reasons.of_fit(remarks, found.columns["off_map"], found.columns["region_km2"] == 0)
    remarks.add(*reasons.given(samples.rows["note"]))
    found.store(
        "sample_id", _described(block, samples) | {"reason": remarks.column(len(samples)), "analytes_used": used}
    )


def store_members(block: LocateBlock, samples: Samples) -> None:
    """Store prepared samples, to be gathered into their groups."""
    block.folder.check()
    remarks, measured = Remarks(), (~np.isnan(samples.values)).sum(axis=1)
    reasons.of_data(remarks, samples.rows, measured, measured)
    table = _described(block, samples) | {"reason": remarks.column(len(samples))}
    table["says_nothing"] = samples.say_nothing_of_place(block.atlas)
    table["sample_row"] = block.first_row + np.arange(len(samples))
    write_part(block.folder.part(part_name("unsorted_members", block.number)), pa.table(table))


def locate_groups(block: LocateBlock, by: str, by_cell: CellOrigins) -> None:
    members = read_stored_part(block.folder.part(part_name("members", block.number)))
    group, (genus, values) = (
        members["group_row"].to_numpy() - block.first_row,
        groups.tested_values(block.atlas, members),
    )
    rows = Ragged.from_counts(np.bincount(group), np.arange(len(group)))
    usable = (genus >= 0) & ~np.isnan(values).all(axis=1)
    used = rows.sum(usable)
    silent = (used > 0) & (rows.sum(usable & ~members["says_nothing"].to_numpy()) == 0)
    found, share_p_value, mapped = _Found(block, len(rows)), np.full(len(rows), np.nan), None
    for joint in groups.joint_origins(block.atlas, genus, values, group, ALPHA):
        if joint.found.mapped is not mapped:
            origins = by_cell.on(mapped := joint.found.mapped)
        share_p_value[joint.groups] = np.where(used[joint.groups] > 1, joint.share_p_value, np.nan)
        summary = Summary(joint.groups, joint.found.places(), joint.found.probability(origins.prior))
        found.add(summary, origins, silent | (share_p_value <= ALPHA))
        if found.maps:
            found.maps.add(joint.groups, joint.found)

    first = members.take(rows.argmax(usable * 1.0))
    one_origin = pa.array(share_p_value > ALPHA, mask=np.isnan(share_p_value))
    remarks = joint_reasons.of_groups(members, rows, used, np.isnan(found.columns["lon"]), share_p_value <= ALPHA)
    reasons.of_no_basis(remarks, silent)
    reasons.of_fit(remarks, found.columns["off_map"], found.columns["region_km2"] == 0)
    table = {name: first[name] for name in ("shipment_id", "supplier", *groups.value_names(block.atlas))}
    table |= {"sample_id": first["group_id"], groups.GROUP_COLUMNS[by]: first["group_id"]}
    table |= {name: joint_reasons.listed(members, rows, name) for name in ("genus", "fault")}
    table |= {"reason": remarks.column(len(rows)), "samples": first["group_samples"], "samples_used": used}
    table |= {"one_origin": one_origin, "one_origin_p_value": pa.array(share_p_value, from_pandas=True)}
    found.store(groups.GROUP_COLUMNS[by], table)


def _described(block: LocateBlock, samples: Samples) -> dict[str, object]:
    table = {name: samples.rows[name] for name in ("sample_id", "genus", "shipment_id", "supplier", "unsampled")}
    table |= {"fault": reasons.placed_faults(samples.rows), "genus_index": samples.genus}
    return table | samples.value_columns(block.atlas.cube.analytes)


class _Found:
    """A block's estimates, likely origins and maps, as they come in."""

    def __init__(self, block: LocateBlock, size: int) -> None:
        block.folder.check()
        self.columns = {name: np.full(size, np.nan, np.float32) for name in (*PLACES, "country_probability")}
        self.maps = posteriors.Maps(block.atlas.cube.grid, size) if block.with_maps else None
        self._block, self._country = block, np.full(size, -1)
        self._names: dict[tuple[str, bool], int] = {}
        self._origins = [(np.zeros(0, int), np.zeros(0, int), np.zeros(0, np.float32))]

    def add(self, summary: Summary, origins: Origins, no_origin: np.ndarray) -> None:
        """`no_origin` marks the block's rows whose probabilities of origins would mislead."""
        for name, column in summary.places.items():
            self.columns[name][summary.rows] = column
        known = zip(origins.names, origins.is_country.tolist(), strict=True)
        number = np.array([self._names.setdefault(each, len(self._names)) for each in known], int)
        rows, probability = summary.rows[~no_origin[summary.rows]], summary.probability[~no_origin[summary.rows]]
        if origins.is_country.any():
            best = np.where(origins.is_country, probability, -1).argmax(axis=1)
            self._country[rows] = number[best]
            self.columns["country_probability"][rows] = probability[np.arange(len(best)), best]
        row, origin = np.nonzero(probability >= LEAST_PROBABILITY)
        self._origins.append((rows[row], number[origin], probability[row, origin]))

    def store(self, id_column: str, table: dict[str, object]) -> None:
        """Store the block, with the other columns of its rows."""
        block, names = self._block, [name for name, _ in self._names]
        table |= {name: pa.array(np.round(column, 4), from_pandas=True) for name, column in self.columns.items()}
        table |= {"country": named(names, self._country), "sample_row": block.first_row + np.arange(len(self._country))}
        located = pa.table(table)
        row, origin, probability = map(np.concatenate, zip(*self._origins, strict=True))
        order = np.lexsort([-probability, row])
        kinds = ["country" if is_country else "region" for _, is_country in self._names]
        listed = {id_column: located[id_column].take(row[order]), "region": named(names, origin[order])}
        listed |= {"kind": named(kinds, origin[order]), "probability": probability[order].astype(np.float32)}
        write_part(block.folder.part(part_name("origins", block.number)), pa.table(listed))
        if self.maps:
            self.maps.write(block.folder, block.number, block.first_row)
        write_part(block.folder.part(part_name("samples", block.number)), located)
