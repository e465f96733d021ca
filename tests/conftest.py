import os
import shutil
from pathlib import Path

import pytest
from filelock import FileLock
from hypothesis import settings
from support import SHARED, Workspace

from cxrstack.data.phantom import PhantomSettings, write_phantom

settings.register_profile("seeded", derandomize=True, max_examples=25, deadline=None, database=None)
settings.load_profile("seeded")
for name in "CXRSTACK_CACHE", "CXRSTACK_CACHE_GB", "MLFLOW_TRACKING_URI", "RAY_ADDRESS":
    os.environ.pop(name, None)  # the user's own
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

SECOND_MODEL = "models.other={backbone:resnet18,size:32,trained_blocks:1,epochs:2,batch_size:8}"
SLOWEST = "presets", "report", "faults", "pipeline", "sweeps", "clusters", "training", "networks"


def pytest_collection_modifyitems(items):
    """The slowest files go first, so that no worker is left to run one alone at the end."""
    place = {f"test_{name}": at for at, name in enumerate(SLOWEST)}
    items.sort(key=lambda item: place.get(item.path.stem, len(place)))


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


@pytest.fixture(scope="session")
def finished(tmp_path_factory):
    """A repo with one run on the clean phantom, made once for all workers. Tests change copies."""
    top = tmp_path_factory.getbasetemp()
    top = top.parent if "PYTEST_XDIST_WORKER" in os.environ else top
    workspace, output = Workspace(top / "finished"), top / "finished.txt"
    with FileLock(top / "finished.lock"):
        if not output.exists():
            Workspace.create(workspace.path)
            longer = "models.resnet18.epochs=20", "phantom.patients_per_class=60"
            result = workspace.run("cxrstack", "run", "experiment=smoke", *longer, SECOND_MODEL)
            workspace.commit()
            output.write_text(result.stderr)
    workspace.output = output.read_text()
    return workspace


@pytest.fixture
def repo(finished, tmp_path):
    return finished.copy(tmp_path / "repo")


@pytest.fixture(scope="session")
def browser():
    from playwright.sync_api import sync_playwright

    names = "chromium", "chromium-browser", "google-chrome"
    if not (program := next(filter(None, map(shutil.which, names)), None)):
        pytest.skip("no Chromium is on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=["--disable-gpu"])


@pytest.fixture
def page(browser):
    """It reaches nothing but files and this machine, and lists what else it asked for."""
    page = browser.new_page(viewport={"width": 1400, "height": 900})
    page.outside = []
    page.route(
        lambda address: not address.startswith(("file:", "http://127.0.0.1:")),
        lambda route: (page.outside.append(route.request.url), route.abort()),
    )
    yield page
    page.close()
