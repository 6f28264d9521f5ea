"""What each column of a lab table or manifest is, from its header and its neighbours."""

import re
import unicodedata
from dataclasses import dataclass, field
from functools import lru_cache

from timbercube.errors import InputError
from timbercube.inputs.analytes import Heading, read_unit, recognise
from timbercube.inputs.columns import NO_COLUMNS, ColumnMap

# Where a table has several of a role's names, the earliest wins.
_NAMES = {
    "sample_id": "sampleid samplecode sampleno samplenr samplenumber samplename sampleref sample specimenid id",
    "genus": "genus declaredgenus species speciesname treespecies scientificname taxon",
    "claim": "claim claims claimedorigin declaredorigin plotfile",
    "shipment_id": "shipmentid shipmentno shipmentnumber shipmentref shipment consignmentid consignment",
    "supplier": "supplier suppliername supplierid",
    "replicate": "replicate replicateno replicateid rep repeat",
    "lab": "lab laboratory labname",
    "material": "material",
    "site": "site siteid sitecode sitename",
    "country": "country countrycode countryname",
    "lon": "lon longitude long lng decimallongitude x",
    "lat": "lat latitude decimallatitude",
}
_ROLES = {name: (role, rank) for role, names in _NAMES.items() for rank, name in enumerate(names.split())}
_DEGREES = r"(decimal|degrees|degree|deg|dd|wgs84|epsg4326|east|north|e|n)*"
# Without a unit, these are as likely to be something else.
_LOOKALIKES = {"N": "a count or a northing", "H": "a height", "Se": "a standard error", "Y": "a coordinate"}


@dataclass
class Layout:
    """Column positions by role and by analyte. An analyte may have several columns."""

    roles: dict[str, int] = field(default_factory=dict)
    analytes: dict[str, list[tuple[int, str]]] = field(default_factory=dict)  # position and unit
    units_row: tuple[str, ...] = ()
    used: dict[str, str] = field(default_factory=dict)
    ignored: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def is_known(header: str, wanted: tuple[str, ...] | None, columns: ColumnMap = NO_COLUMNS) -> bool:
    """Whether a cell would be a header. A manifest wants no analytes: there, CA and BR are countries."""
    if columns.meaning(header):
        return True
    return _role(header) is not None or (wanted != () and _analyte(header, wanted or ()) is not None)


def canonical(name: str) -> str:
    """The name for something given to --analytes."""
    return heading.name if (heading := recognise(name)) else name.strip()


@lru_cache(maxsize=256)
def lay_out(
    headers: tuple[str, ...], units: tuple[str, ...], roles: tuple[str, ...], wanted: tuple[str, ...] | None
) -> Layout:
    """Find `roles` and the `wanted` analytes (None for all). `units` is the row under the header, if there is one."""
    layout = Layout(roles=_find_roles(headers, roles), units_row=units)
    northing = _northing(headers, units)
    if "lat" in roles and "lat" not in layout.roles and northing is not None:
        layout.roles["lat"] = northing
    for index, header in enumerate(headers):
        heading = None if index in layout.roles.values() else _analyte(header, wanted or ())
        if heading is None or (wanted is not None and heading.name not in wanted):
            continue
        unit = heading.unit or _unit_below(units, index)
        if index == northing or (not unit and _is_lookalike(header, headers, asked=wanted is not None)):
            layout.notes.append(
                f"Column {header} was ignored, because it may be {_LOOKALIKES[heading.name]}. "
                f"If it is the element, give its unit, as in {heading.name} (mg/kg)."
            )
        else:
            layout.analytes.setdefault(heading.name, []).append((index, unit))
    read = {index: role for role, index in layout.roles.items()}
    read |= {index: name for name, columns in layout.analytes.items() for index, _ in columns}
    layout.used = {headers[index]: read[index] for index in sorted(read)}
    layout.ignored = [header for index, header in enumerate(headers) if header and index not in read]
    return layout


def _key(header: str) -> str:
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", header).casefold())


@lru_cache(maxsize=4096)
def _role(header: str) -> tuple[str, int] | None:
    key = _key(header)
    if match := re.fullmatch(rf"(?:gps)?(longitude|latitude|long|lon|lat){_DEGREES}", key):
        key = match[1]
    return _ROLES.get(key)


def _find_roles(headers: tuple[str, ...], roles: tuple[str, ...]) -> dict[str, int]:
    found: dict[str, int] = {}
    for (role, rank), index in sorted((role, index) for index, role in enumerate(map(_role, headers)) if role):
        if role in roles and _role(headers[found.setdefault(role, index)]) == (role, rank) and found[role] != index:
            raise InputError(f"columns {found[role] + 1} and {index + 1} are both {role}. Rename or remove one.")
    return found


def _analyte(header: str, wanted: tuple[str, ...]) -> Heading | None:
    if heading := recognise(header):
        return heading
    stem, _, bracket = header.replace("[", "(").partition("(")
    for name in wanted:
        if _key(name) and _key(name) == _key(header) and recognise(name) is None:
            return Heading(name)
        if bracket and _key(name) == _key(stem) and recognise(name) is None:
            return Heading(name, read_unit(bracket) or bracket.strip(")] "))
    return None


def _unit_below(units: tuple[str, ...], index: int) -> str:
    unit = read_unit(units[index]) if units else ""
    return units[index].strip("()[] ") if unit is None else unit


def _northing(headers: tuple[str, ...], units: tuple[str, ...]) -> int | None:
    """The Y that pairs with an X: it has no unit, and sits beside the X or else beside no analyte."""
    keys = list(map(_key, headers))
    if "x" in keys:
        for index in sorted(range(len(keys)), key=lambda index: abs(index - keys.index("x"))):
            if (
                recognise(headers[index]) == Heading("Y")
                and keys[index] == "y"
                and not (units and read_unit(units[index]))
            ):
                beside = headers[max(index - 1, 0) : index] + headers[index + 1 : index + 2]
                return index if "x" in map(_key, beside) or not any(map(recognise, beside)) else None
    return None


def _is_lookalike(header: str, headers: tuple[str, ...], asked: bool) -> bool:
    """Whether a bare N, H or SE is better taken for something other than an element."""
    keys = set(map(_key, headers))
    if header in ("SE", "se", "n", "h") and header.capitalize() in headers:
        return True
    if header in ("SE", "se"):
        symbols = [other for other in headers if len(other) == 2 and recognise(other)]
        return any(other == other.capitalize() for other in symbols)
    if header.upper() == "N" and "e" in keys:
        return True
    return header.upper() in ("N", "H") and not asked and "c" not in keys
