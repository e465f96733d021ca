import os
from pathlib import Path

import pytest
from hypothesis import settings
from support import SHARED

from cxrstack.data.phantom import PhantomSettings, write_phantom

settings.register_profile("seeded", derandomize=True, max_examples=25, deadline=None, database=None)
settings.load_profile("seeded")
for name in "CXRSTACK_CACHE", "CXRSTACK_CACHE_GB", "MLFLOW_TRACKING_URI":  # the user's own
    os.environ.pop(name, None)


@pytest.fixture(scope="session")
def shared():
    if not SHARED.is_dir():
        pytest.skip(f"the real sample images are not at {SHARED}")
    return SHARED


@pytest.fixture(scope="session")
def phantom(tmp_path_factory) -> Path:
    """Two classes of 20 patients. Tests only read it."""
    folder = tmp_path_factory.mktemp("phantom")
    write_phantom(folder, PhantomSettings(patients_per_class=20, size=96, twins=0.1))
    return folder
