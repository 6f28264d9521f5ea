"""Lab tables: reference samples, samples to test, and the manifest that ties those to shipments.

`reading` has the public readers. `inputs.tables` gives them tidy tables, as `kinds` asks. For each file, `parts` takes
these steps: `side_tables` joins tables that belong together, `controls` drops the lab's own standards, and
`measurements` reads the numbers. Then `manifest` completes the samples, and `split_samples` merges the rows of one.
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
