"""What is wanted of each kind of lab table."""

from collections.abc import Sequence

from timbercube.inputs.tables import Wanted
from timbercube.inputs.tables.wanted import NO_COLUMNS, ColumnMap

_OF_ANY_ROW = ("sample_id", "genus", "replicate", "lab", "material")
_OF_CONTROLS = ("sample_type", "is_control", "check", "peak")
SAMPLE_ROLES = (*_OF_ANY_ROW, "claim", "shipment_id", "supplier", "site", "country", *_OF_CONTROLS)
REFERENCE_ROLES = (*_OF_ANY_ROW, "site", "country", "lon", "lat", *_OF_CONTROLS)
MANIFEST_ROLES = ("sample_id", "shipment_id", "claim", "supplier", "genus", "reference", "date", "volume")


def of_samples(analytes: Sequence[str], columns: ColumnMap | None) -> Wanted:
    return Wanted(SAMPLE_ROLES, (), tuple(analytes) or None, columns or NO_COLUMNS, has_margins=True)


def of_reference(analytes: Sequence[str], columns: ColumnMap | None) -> Wanted:
    required = (("genus",), ("lon",), ("lat",))
    return Wanted(REFERENCE_ROLES, required, tuple(analytes) or None, columns or NO_COLUMNS, has_margins=True)


def of_bridge(analytes: Sequence[str], columns: ColumnMap | None) -> Wanted:
    return Wanted(_OF_ANY_ROW, (), tuple(analytes) or None, columns or NO_COLUMNS, has_margins=True)


def of_manifest(columns: ColumnMap | None) -> Wanted:
    roles = (*MANIFEST_ROLES, "volume_unit")
    return Wanted(roles, (("shipment_id", "sample_id"),), (), columns or NO_COLUMNS, has_margins=True)
