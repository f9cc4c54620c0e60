from itertools import count

import pytest

from gramgap.flows import api
from gramgap.warehouse.ingestion.stdlib import stdlib_documents


@pytest.fixture
def folder(tmp_path):
    """Its name is a glob to a careless reader."""
    path = tmp_path / "my data[1]"
    path.mkdir()
    return path


@pytest.fixture
def ingest(tmp_path):
    """Ingest under a fresh name, holding nothing out unless asked."""
    names = count()

    def call(train, val=None, **options):
        defaults = {"val_fraction": 0} if val is None else {}
        return api.ingest(f"c{next(names)}", train, val, **defaults | options, warehouse=tmp_path / "w")

    return call


@pytest.fixture
def refusal(ingest, tmp_path):
    """The message with which an ingest fails, having left nothing behind."""

    def call(*paths, **options):
        before = set(tmp_path.glob("w/[cns]*/*"))
        with pytest.raises(api.GramgapError) as caught:
            ingest(*paths, **options)
        assert set(tmp_path.glob("w/[cns]*/*")) == before
        return str(caught.value)

    return call


@pytest.fixture(scope="session")
def code():
    return [document.text for side in stdlib_documents(300) for document in side]
