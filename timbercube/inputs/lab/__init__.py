"""Lab tables: reference samples, samples to test, and the manifest that ties those to shipments."""

from timbercube.inputs.lab.groups import independent_groups
from timbercube.inputs.lab.pandas_rows import read_reference, read_samples
from timbercube.inputs.lab.reading import Source, read_manifest, stream_samples
from timbercube.inputs.lab.table import LabTable

__all__ = [
    "LabTable",
    "Source",
    "independent_groups",
    "read_manifest",
    "read_reference",
    "read_samples",
    "stream_samples",
]
