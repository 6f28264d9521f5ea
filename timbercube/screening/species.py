"""Join a `wood identify --declared` run to the samples, by sample id."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from timbercube.errors import InputError
from timbercube.inference.wood.declared import most_favourable_first
from timbercube.inputs.sources import Gathered
from timbercube.locations import Location
from timbercube.reports.phrases import TEXT, either
from timbercube.reports.tables import as_text
from timbercube.runs.folder import read_record
from timbercube.samples.prepared import Samples
from timbercube.storage import checksums, fetch

COLUMNS = ["species_verdict", "species_p_value", "species_reason"]
_DECLARED = "declared.csv"
_TYPES = {"sample_id": TEXT, "verdict": TEXT, "p_value": pa.float64(), "reason": TEXT, "genus_contradicted": pa.bool_()}


def gather_wood(run: Location | None) -> Gathered:
    if run is None:
        return Gathered(None, [])
    if _DECLARED not in read_record(run).outputs:
        raise InputError(f"{run} has no {_DECLARED}. Give --wood a run of `timbercube wood identify --declared`.")
    files = fetch(f"{run}".rstrip("/") + f"/{_DECLARED}", ())
    return Gathered(files, checksums(files))


def read_declared(wood: Gathered) -> pa.Table | None:
    """The wood run's verdicts on declarations, the most favourable first: a sample may be declared in several rows."""
    if wood.source is None:
        return None
    options = pyarrow.csv.ConvertOptions(column_types=_TYPES, include_columns=list(_TYPES))
    try:
        declared = pyarrow.csv.read_csv(wood.source[0].path, convert_options=options)
    except pa.ArrowException as error:
        raise InputError(f"{wood.source[0].url} has been changed ({error}). Identify the images again.") from None
    findings = (declared[name].to_numpy() for name in ("verdict", "genus_contradicted", "p_value"))
    return declared.take(most_favourable_first(*findings))


def with_species(samples: Samples, declared: pa.Table) -> Samples:
    """Add the `COLUMNS`. A sample whose genus the photographs contradict is not judged on that genus's map."""
    declared = declared.take(pc.index_in(as_text(samples.rows["sample_id"]), declared["sample_id"].combine_chunks()))
    wrong = declared["genus_contradicted"].fill_null(False).to_numpy()
    why = "Its photographs contradict the declared genus, so its origin was not tested on that genus's map."
    rows = samples.rows.drop_columns("untested").append_column("untested", either(wrong, why, samples.rows["untested"]))
    joined = declared["verdict"].fill_null(""), declared["p_value"], declared["reason"].fill_null("")
    for name, column in zip(COLUMNS, joined, strict=True):
        rows = rows.append_column(name, column)
    return replace(samples, rows=rows, genus=np.where(wrong, -1, samples.genus).astype(np.int16))
