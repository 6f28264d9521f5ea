"""Locate the samples of one partition, or its shipments or suppliers."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from timbercube.atlas import Atlas
from timbercube.cube.ragged import Ragged
from timbercube.inference.origin.whereabouts.coarse import Summariser, Summary
from timbercube.inference.origin.whereabouts.locating import REGION_LEVEL, locate
from timbercube.inputs.lab.remarks import Remarks
from timbercube.jobs.locate.origins import CellOrigins, Origins
from timbercube.pipeline.dealing import Share
from timbercube.reports import joint_origins as joint_reasons
from timbercube.reports import reasons
from timbercube.reports.phrases import named
from timbercube.runs import groups, posteriors
from timbercube.runs.folder import RunFolder
from timbercube.samples.prepared import Labs, Samples, prepare

PLACES = ("lon", "lat", "mode_lon", "mode_lat", "region_km2", "off_map")
ALPHA = 1 - REGION_LEVEL
LEAST_PROBABILITY = 0.001
_MEMBER_COLUMNS = ["sample_id", "genus", "shipment_id", "supplier", "fault", "reason", "says_nothing"]


def public_tables(by: str | None) -> dict[str, list[str]]:
    name = groups.GROUP_COLUMNS[by] if by else "sample_id"
    about = ["samples", "samples_used", "one_origin", "one_origin_p_value"] if by else ["analytes_used"]
    return {
        "locations": [name, *PLACES, "reason", "genus", *about, "country", "country_probability"],
        "origins": [name, "region", "kind", "probability"],
    }


@dataclass(frozen=True)
class Locating:
    """What is the same for every partition. With `maps_in`, the posteriors are written into that run folder."""

    atlas: Atlas
    labs: Labs
    maps_in: RunFolder | None


def locate_samples(job: Locating, share: Share, by_genus: dict[int, tuple[Origins, Summariser]]) -> dict[str, pa.Table]:
    samples = prepare(job.atlas, share.samples(job.atlas), job.labs)
    if (borrowed := samples.rows["borrowed"].to_numpy()).any():
        samples = samples.take(np.flatnonzero(~borrowed))
    found, used = _Found(job, samples.rows["sample_row"].to_numpy()), np.zeros(len(samples), np.int32)
    silent = samples.say_nothing_of_place(job.atlas)
    for genus, panel, rows, values in samples.by_panel(job.atlas):
        used[rows], (origins, summariser) = panel.used(values), by_genus[genus.index]
        if found.maps:
            for some, located in locate(panel, genus.mapped, values, ALPHA):
                found.add(Summary(rows[some], located.places(), located.probability(origins.prior)), origins, silent)
                found.maps.add(rows[some], located)
        else:
            for summary in summariser.summarise(panel, values):
                found.add(Summary(rows[summary.rows], summary.places, summary.probability), origins, silent)

    remarks = Remarks()
    reasons.of_data(remarks, samples.rows, used, (~np.isnan(samples.values)).sum(axis=1))
    reasons.of_no_basis(remarks, silent)
    reasons.of_fit(remarks, found.columns["off_map"], found.columns["region_km2"] == 0)
    remarks.add(*reasons.given(samples.rows["note"]))
    table = _described(job.atlas, samples) | {"reason": remarks.column(len(samples)), "analytes_used": used}
    return found.tables("sample_id", table)


def _members(job: Locating, share: Share, by: str) -> pa.Table:
    samples = prepare(job.atlas, share.samples(job.atlas), job.labs)
    remarks, measured = Remarks(), (~np.isnan(samples.values)).sum(axis=1)
    reasons.of_data(remarks, samples.rows, measured, measured)
    table = _described(job.atlas, samples) | {"reason": remarks.column(len(samples))}
    table["says_nothing"] = samples.say_nothing_of_place(job.atlas)
    return groups.members_of(pa.table(table), samples.rows, by, [*_MEMBER_COLUMNS, *groups.value_names(job.atlas)])


def locate_groups(job: Locating, by: str, share: Share, by_cell: CellOrigins) -> dict[str, pa.Table]:
    members = _members(job, share, by)
    group_rows, group = np.unique(members["group_row"].to_numpy(), return_inverse=True)
    genus, values = groups.tested_values(job.atlas, members)
    rows = Ragged.from_counts(np.bincount(group), np.arange(len(group)))
    usable = (genus >= 0) & ~np.isnan(values).all(axis=1)
    used = rows.sum(usable)
    silent = (used > 0) & (rows.sum(usable & ~members["says_nothing"].to_numpy()) == 0)
    found, share_p_value, mapped = _Found(job, group_rows), np.full(len(rows), np.nan), None
    for joint in groups.joint_origins(job.atlas, genus, values, group, ALPHA):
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
    # Samples of several origins fit no one place, which says nothing of whether they grew on the map.
    found.columns["off_map"][share_p_value <= ALPHA] = np.nan
    reasons.of_fit(remarks, found.columns["off_map"], (found.columns["region_km2"] == 0) & ~(share_p_value <= ALPHA))
    table = {name: first[name] for name in ("shipment_id", "supplier", *groups.value_names(job.atlas))}
    table |= {"sample_id": first["group_id"], groups.GROUP_COLUMNS[by]: first["group_id"]}
    table |= {name: joint_reasons.listed(members, rows, name) for name in ("genus", "fault")}
    table |= {"reason": remarks.column(len(rows)), "samples": first["group_samples"], "samples_used": used}
    table |= {"one_origin": one_origin, "one_origin_p_value": pa.array(share_p_value, from_pandas=True)}
    return found.tables(groups.GROUP_COLUMNS[by], table) | {"members": members}


def _described(atlas: Atlas, samples: Samples) -> dict[str, object]:
    table = {name: samples.rows[name] for name in ("sample_id", "genus", "shipment_id", "supplier", "unsampled")}
    table |= {"fault": reasons.placed_faults(samples.rows), "genus_index": samples.genus}
    return table | samples.value_columns(atlas.cube.analytes)


class _Found:
    """The estimates, likely origins and maps of some consecutive `rows` of locations.csv, as they come in."""

    def __init__(self, job: Locating, rows: np.ndarray) -> None:
        size = len(rows)
        self.columns = {name: np.full(size, np.nan, np.float32) for name in (*PLACES, "country_probability")}
        self.maps = job.maps_in and posteriors.Maps(job.maps_in, job.atlas.cube.grid, int(rows[0]), size)
        self._rows, self._country = rows, np.full(size, -1)
        self._names: dict[tuple[str, bool], int] = {}
        self._origins = [(np.zeros(0, int), np.zeros(0, int), np.zeros(0, np.float32))]

    def add(self, summary: Summary, origins: Origins, no_origin: np.ndarray) -> None:
        """`no_origin` marks the rows whose probabilities of origins would mislead."""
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

    def tables(self, id_column: str, table: dict[str, object]) -> dict[str, pa.Table]:
        """The stored tables' parts, with the other columns of the rows in `table`."""
        names = [name for name, _ in self._names]
        table |= {name: pa.array(np.round(column, 4), from_pandas=True) for name, column in self.columns.items()}
        table |= {"country": named(names, self._country), "sample_row": self._rows}
        located = pa.table(table)
        row, origin, probability = map(np.concatenate, zip(*self._origins, strict=True))
        order = np.lexsort([-probability, row])
        kinds = ["country" if is_country else "region" for _, is_country in self._names]
        listed = {id_column: located[id_column].take(row[order]), "region": named(names, origin[order])}
        listed |= {"kind": named(kinds, origin[order]), "probability": probability[order].astype(np.float32)}
        return {"samples": located, "origins": pa.table(listed)} | ({"regions": self.maps.write()} if self.maps else {})
