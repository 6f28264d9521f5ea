import gc
import os

import pytest
from hypothesis import settings

os.environ.update(
    AWS_ACCESS_KEY_ID="dummy-key",
    AWS_SECRET_ACCESS_KEY="dummy-secret",
    AWS_EC2_METADATA_DISABLED="true",
    AWS_ENDPOINT_URL="http://127.0.0.1:9",
    # No client of Google's or Azure's stores may look for a metadata server, or for any other host.
    STORAGE_EMULATOR_HOST="http://127.0.0.1:9",
    FSSPEC_GS_TOKEN="anon",
    NO_GCE_CHECK="true",
    GCSFS_NO_TELEMETRY="true",
    GCSFS_EXPERIMENTAL_ZB_HNS_SUPPORT="false",
    AZURE_STORAGE_CONNECTION_STRING="AccountName=dummy;AccountKey=ZHVtbXk=;BlobEndpoint=http://127.0.0.1:9/dummy",
    # Test processes are the parallelism; library threads on top of them only spin.
    OMP_NUM_THREADS="1",
    OPENBLAS_NUM_THREADS="1",
)
settings.register_profile("seeded", derandomize=True, max_examples=40, deadline=None, database=None)
settings.load_profile("seeded")
pytest_plugins = ["tests.fixtures.outside", "tests.fixtures.postgres", "tests.fixtures.study"]

QUICK_FOLDERS = {"cube", "inference", "inputs", "runs"}


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Share the tests among the processes so that no server starts twice, and so that all finish together."""
    for item in items:
        item.add_marker(pytest.mark.xdist_group("cloud" if item.path.parent.name == "cloud" else item.path.stem))
    items.sort(key=lambda item: item.nodeid.split("/")[1] in QUICK_FOLDERS)
    # All that is imported by now stays, so the garbage collector need not search it again.
    gc.freeze()
