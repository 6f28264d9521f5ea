"""The small tables that go with photographs: image lists, declared woods, merged taxa and similar classes."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import pandas as pd

from timbercube.errors import InputError
from timbercube.inputs import cells
from timbercube.inputs.sheets import TABLE_SUFFIXES, read_sheet
from timbercube.locations import Location, public_url
from timbercube.storage import fetch

Source: TypeAlias = Location | pd.DataFrame
_WORDS_FOR_AN_ID = ("no", "nr", "number", "code", "name", "ref")
_SPECIMEN = ("specimen", "specimen_id", "sample_id", "sample", *(f"sample_{word}" for word in _WORDS_FOR_AN_ID))


@dataclass(frozen=True)
class ImageColumns:
    """Each column's accepted headers, best first, and the columns that must be there."""

    headers: Mapping[str, Sequence[str]]
    required: Sequence[str]


IMAGES = ImageColumns(
    {
        "path": ("path", "url", "file", "filename", "file_name", "image"),
        "label": ("label", "class", "species", "taxon"),
        "specimen": _SPECIMEN,
        "field_mm": ("field_mm",),
        "camera": ("camera", "camera_id", "camera_name"),
    },
    required=["path"],
)
_DECLARED = ImageColumns(
    {
        "sample_id": _SPECIMEN,
        "path": IMAGES.headers["path"],
        "genus": ("genus", "declared_genus"),
        "species": ("declared", "declared_species", "species", "scientific_name", "taxon", "label", "class"),
    },
    required=[],
)
_MERGES = ImageColumns({"taxon": ("taxon", "label", "species"), "class": ("class",)}, required=["taxon", "class"])
_SIMILAR = ImageColumns({"class": ("class", "label"), "group": ("group",)}, required=["class", "group"])


def read_table(source: Source, layout: ImageColumns) -> pd.DataFrame:
    """The layout's columns that the table has, as text, with each row's `place` and any `fault`."""

    def plain(header: str) -> str:
        return re.sub(r"[\W_]+", "_", header.lower()).strip("_")

    accepted = {header for headers in layout.headers.values() for header in headers}
    files = [source] if isinstance(source, pd.DataFrame) else fetch(source, TABLE_SUFFIXES)
    if len(files) > 1:
        raise InputError(f"{public_url(source)} holds {len(files)} tables. Name one of them.")
    sheet = read_sheet(files[0], lambda header: plain(header) in accepted)
    present = [plain(header) for header in sheet.headers]
    table = pd.DataFrame({"place": [f"{sheet.name} row {number}" for number in sheet.row_numbers]}, dtype="str")
    table["fault"] = pd.Series([sheet.faults.get(at, "") for at in range(len(sheet))], dtype="str")
    for name, headers in layout.headers.items():
        header = next((header for header in headers if header in present), None)
        if header is None and name in layout.required:
            raise InputError(f"{sheet.name} has no `{name}` column, only {', '.join(sheet.headers)}. Add one.")
        if present.count(header or "?") > 1:
            raise InputError(f"{sheet.name} has two `{header}` columns. Remove one.")
        if header is not None:
            table[name] = pd.Series(cells.text(sheet.columns[present.index(header)]).to_pylist(), dtype="str")
    if table.empty:
        raise InputError(f"{sheet.name} has a header but no rows. Check the file.")
    return table


def table_input(source: Source | None) -> dict[str, str]:
    """How a run's record lists a table's file, so that the run never replaces it."""
    return {} if source is None or isinstance(source, pd.DataFrame) else {"url": public_url(source)}


def read_declared(source: Source) -> pd.DataFrame:
    """`sample_id`, `declared` and `fault` for each row of a manifest."""
    table = read_table(source, _DECLARED)
    if not {"sample_id", "path"} & set(table) or not {"genus", "species"} & set(table):
        name = "The declared table" if isinstance(source, pd.DataFrame) else public_url(source)
        raise InputError(f"{name} needs a `sample_id` or `specimen` column, and a `species` or `genus` one. Add them.")
    blank = [""] * len(table)
    declared = list(map(_binomial, table.get("genus", blank), table.get("species", blank)))
    ids = table["sample_id" if "sample_id" in table else "path"]
    return pd.DataFrame({"sample_id": ids, "declared": declared, "fault": table["fault"]})


def _binomial(genus: str, species: str) -> str:
    """The species cell may hold the whole name, the epithet alone, or the genus's initial and the epithet."""
    if not genus or not species or species.lower().startswith(genus.lower()):
        return species or genus
    epithet = re.sub(rf"^{re.escape(genus[0])}\.\s*", "", species, flags=re.IGNORECASE)
    return species if re.match(r"[A-Z][a-z]+[ _][a-z]", epithet) else f"{genus} {epithet}"


def read_merges(source: Source) -> dict[str, str]:
    """The class of each taxon."""
    table = _complete(read_table(source, _MERGES), _MERGES).drop_duplicates(["taxon", "class"])
    for row in table[table.duplicated("taxon")].itertuples():
        raise InputError(f"{row.place}: {row.taxon} is already in another class. Give each taxon one class.")
    return dict(zip(table["taxon"], table["class"], strict=True))


def read_similar(source: Source) -> list[list[str]]:
    """Groups of classes that an anatomist finds alike. A class may be in several."""
    table = _complete(read_table(source, _SIMILAR), _SIMILAR)
    return [sorted(set(classes)) for _, classes in table.groupby("group")["class"]]


def _complete(table: pd.DataFrame, layout: ImageColumns) -> pd.DataFrame:
    for row in table[(table[layout.required] == "").any(axis=1) | (table["fault"] != "")].itertuples():
        raise InputError(f"{row.place}: {row.fault or 'fill in both ' + ' and '.join(layout.required) + '.'}")
    return table
