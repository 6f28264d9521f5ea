"""Lab tables: reference samples, samples to test, and the manifest that ties those to shipments.

`reading` has the public readers. For each file, `parts` takes these steps: `shapes` and `side_tables` make one wide
table; `table_start` says what its columns are, from `headers`, `clues` and `titles`; `margins` and `controls` drop the
rows that are no samples; and `measurements` reads the numbers. Then `manifest` completes the samples, `unused` notes
the columns that were passed over, and `split_samples` merges the rows of one sample.
"""

from timbercube.inputs.lab.groups import independent_groups
from timbercube.inputs.lab.reading import (
    Source,
    read_bridge,
    read_manifest,
    read_reference,
    read_samples,
    stream_samples,
)
from timbercube.inputs.lab.table import LabTable

__all__ = [
    "LabTable",
    "Source",
    "independent_groups",
    "read_bridge",
    "read_manifest",
    "read_reference",
    "read_samples",
    "stream_samples",
]
