import gc
import os
from functools import cache

os.environ.setdefault("OMP_WAIT_POLICY", "passive")  # spinning threads starve the other test worker
os.environ["GRAMGAP_PROGRESS_SECONDS"] = "3600"  # else stderr would depend on the machine's speed
# Where either is set, pytest explains a failed `==` with a full diff, which takes hours on a run's rows.
for name in "CI", "BUILD_NUMBER":
    os.environ.pop(name, None)

import pytest
from hypothesis import settings
from support import AWKWARD, SOURCE

from gramgap.flows import api
from gramgap.warehouse.store import Warehouse

gc.set_threshold(200_000)  # as the command does: each collection walks all of torch, Prefect and transformers
settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=40)
settings.load_profile("seeded")


def pytest_collection_modifyitems(items):
    """The folders with the longest files go first, so that no worker is left alone with one at the end."""
    items.sort(key=lambda item: item.path.parent.name not in ("durability", "flows", "reports", "verdicts"))


@pytest.fixture(scope="session", autouse=True)
def own_prefect_home(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PREFECT_HOME", str(tmp_path_factory.mktemp("prefect")))
        for key in "PREFECT_API_URL", "PREFECT_PROFILE", "PREFECT_PROFILES_PATH":
            patch.delenv(key, raising=False)
        yield


@pytest.fixture(scope="session", autouse=True)
def each_source_is_drawn_once():
    """Even a small one takes over a second, and hundreds of tests begin with the same."""
    generate = cache(api.MarkovSource.generate)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(api.MarkovSource, "generate", lambda source: generate(source).copy())
        yield


@pytest.fixture
def store(tmp_path, monkeypatch):
    """The default warehouse, under an awkward path, holding the corpus `small`."""
    monkeypatch.setenv("GRAMGAP_WAREHOUSE", str(tmp_path / AWKWARD))
    api.synthetic_corpus("small", SOURCE)
    return Warehouse()
