"""Lab tables: reference samples, samples to test, and the manifest that ties those to shipments."""

from timbercube.inputs.lab.reading import Source, read_reference, read_samples
from timbercube.inputs.lab.table import LabTable

__all__ = ["LabTable", "Source", "read_reference", "read_samples"]
