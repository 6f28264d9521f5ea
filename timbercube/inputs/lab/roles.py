"""The columns of a lab table that are not analytes, and the headers under which they come."""

import re
import unicodedata
from functools import lru_cache

# Where a table has several of a role's names, the earliest wins.
_NAMES = {
    "sample_id": "sampleid samplecode sampleno samplenr samplenumber samplename sampleref sample specimenid id "
    "clientsampleid customersampleid clientid sampleidentifier samplelabel specimen identifier1 identifier "
    "solutionlabel labsampleid probenid probennummer probenbezeichnung probe syssamplecode",
    "genus": "genus declaredgenus species speciesname treespecies scientificname taxon declaredspecies woodspecies "
    "botanicalname latinname genera commonname tradename",
    "claim": "claim claims claimedorigin declaredorigin plotfile",
    "shipment_id": "shipmentid shipmentno shipmentnumber shipmentref shipment consignmentid consignment",
    "supplier": "supplier suppliername supplierid",
    "replicate": "replicate replicateno replicateid rep repeat",
    "lab": "lab laboratory labname",
    "material": "material samplematerial materialtype materialanalysed materialanalyzed matrix samplematrix fraction",
    "sample_type": "sampletype qctype samplekind sampleclass samplecategory type analysistype solutiontype probentyp "
    "resulttype identifier2",
    "is_control": "iscontrol isref isqc isstandard",
    "site": "site siteid sitecode sitename",
    "country": "country countrycode countryname",
    "lon": "lon longitude long lng decimallongitude x",
    "lat": "lat latitude decimallatitude",
    "reference": "ddsreference ddsreferencenumber ddsref ddsnumber ddsno dds tracesreference statementreference "
    "referencenumber referenceno reference statement",
    "date": "date shipmentdate arrivaldate importdate deliverydate statementdate ddsdate invoicedate",
    "volume": "volumem3 volumeinm3 netvolumem3 quantitym3 volumecbm volumecubicmetres volumecubicmeters m3 cbm volume",
    "analyte": "analyte analytename parameter parametername determinand element characteristicname variable component "
    "chemicalname",
    "result": "result finalresult reportedresult resultvalue resultmeasurevalue value measuredvalue concentration conc "
    "measurement amount ergebnis messwert",
}
_ROLES = {name: (role, rank) for role, names in _NAMES.items() for rank, name in enumerate(names.split())}
_DEGREES = r"(?:decimal|degrees|degree|deg|dd|dms|wgs84|epsg4326|east|north|west|south|[densw])*"

SAMPLE_ROLES = (
    *("sample_id", "genus", "claim", "shipment_id", "supplier", "replicate", "lab", "site", "country"),
    *("material", "sample_type", "is_control"),
)
REFERENCE_ROLES = ("sample_id", "genus", "lon", "lat", "site", "country", "lab", "replicate", "material", "sample_type")
MANIFEST_ROLES = ("sample_id", "shipment_id", "claim", "supplier", "genus", "reference", "date", "volume")
# A table that repeats one of these is still clear about its samples.
MAY_REPEAT = ("sample_type", "material", "reference", "date", "volume")


def header_key(header: str) -> str:
    """A header without case, spaces or punctuation."""
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", header).casefold())


@lru_cache(maxsize=4096)
def role_of(header: str) -> tuple[str, int] | None:
    """The role that a header names, and the rank of that name, in which lower is better.

    >>> role_of("Sample ID"), role_of("location-Latitude")[0], role_of("Sr")
    (('sample_id', 0), 'lat', None)
    """
    key = header_key(header)
    if match := re.fullmatch(rf"(?:gps)?(longitude|latitude|long|lon|lat){_DEGREES}", key):
        return _ROLES[match[1]]
    # Survey apps put the name of their question first.
    if match := re.fullmatch(
        rf"(?:tree|site|sample|plot|location|geopoint|position)(longitude|latitude|lon|lat){_DEGREES}", key
    ):
        return _ROLES[match[1]][0], len(_ROLES)
    return _ROLES.get(key)
