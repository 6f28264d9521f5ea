"""The small tables that go with photographs: image lists, declared woods, merged taxa and similar classes."""

import re

import pandas as pd

from timbercube.errors import InputError
from timbercube.inputs.sources import TableInput
from timbercube.inputs.tables import read_records
from timbercube.locations import public_url

IMAGE_ROLES = ["path", "label", "specimen", "field_mm", "camera"]


def read_image_list(source: TableInput) -> pd.DataFrame:
    """Each row's `place` and `fault`, and its `IMAGE_ROLES`, which are "" where the table lacks them."""
    return _read(source, IMAGE_ROLES, ["path"]).reindex(columns=["place", "fault", *IMAGE_ROLES], fill_value="")


def _read(source: TableInput, roles: list[str], required: list[str]) -> pd.DataFrame:
    table = read_records(source, roles, required)
    if table.empty:
        raise InputError(f"{_name(source)} has a header but no rows. Check the file.")
    return table


def _name(source: TableInput) -> str:
    return "The table" if isinstance(source, pd.DataFrame) else public_url(source)


def table_input(source: TableInput | None) -> dict[str, str]:
    """How a run's record lists a table's file, so that the run never replaces it."""
    return {} if source is None or isinstance(source, pd.DataFrame) else {"url": public_url(source)}


def read_declared(source: TableInput) -> pd.DataFrame:
    """`sample_id`, `declared` and `fault` for each row of a manifest."""
    table = _read(source, ["specimen", "path", "declared_genus", "declared"], [])
    if not {"specimen", "path"} & set(table) or not {"declared_genus", "declared"} & set(table):
        raise InputError(
            f"{_name(source)} needs a `sample_id` or `specimen` column, and a `species` or `genus` one. Add them."
        )
    blank = [""] * len(table)
    declared = list(map(_binomial, table.get("declared_genus", blank), table.get("declared", blank)))
    ids = table["specimen" if "specimen" in table else "path"]
    return pd.DataFrame({"sample_id": ids, "declared": declared, "fault": table["fault"]})


def _binomial(genus: str, species: str) -> str:
    """The species cell may hold the whole name, the epithet alone, or the genus's initial and the epithet."""
    if not genus or not species or species.lower().startswith(genus.lower()):
        return species or genus
    epithet = re.sub(rf"^{re.escape(genus[0])}\.\s*", "", species, flags=re.IGNORECASE)
    return species if re.match(r"[A-Z][a-z]+[ _][a-z]", epithet) else f"{genus} {epithet}"


def read_merges(source: TableInput) -> dict[str, str]:
    """The class of each taxon."""
    table = _complete(source, ["taxon", "class"]).drop_duplicates(["taxon", "class"])
    for row in table[table.duplicated("taxon")].itertuples():
        raise InputError(f"{row.place}: {row.taxon} is already in another class. Give each taxon one class.")
    return dict(zip(table["taxon"], table["class"], strict=True))


def read_similar(source: TableInput) -> list[list[str]]:
    """Groups of classes that an anatomist finds alike. A class may be in several."""
    table = _complete(source, ["class", "group"])
    return [sorted(set(classes)) for _, classes in table.groupby("group")["class"]]


def _complete(source: TableInput, roles: list[str]) -> pd.DataFrame:
    table = _read(source, roles, roles)
    for row in table[(table[roles] == "").any(axis=1) | (table["fault"] != "")].itertuples():
        raise InputError(f"{row.place}: {row.fault or 'fill in both ' + ' and '.join(roles) + '.'}")
    return table
