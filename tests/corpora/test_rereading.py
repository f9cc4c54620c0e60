"""Repeating an ingest whose name an earlier version of the readers gave."""

from dataclasses import dataclass

import numpy as np
import pytest
from corpora.corpus_files import documents_of, write_jsonl

from gramgap.flows import api
from gramgap.warehouse.ingestion import request
from gramgap.warehouse.ingestion.splitting import SeededSplit
from gramgap.warehouse.readers.records import Reading
from gramgap.warehouse.store import Warehouse


@pytest.fixture
def earlier(monkeypatch, tmp_path):
    def call(path):
        with monkeypatch.context() as patch:
            patch.setattr(request, "READERS_VERSION", 1)
            return api.ingest("mine", path, val_fraction=0, warehouse=tmp_path / "w")

    return call


def test_a_corpus_that_reads_the_same_keeps_its_id_and_is_compared_once(
    earlier, folder, tmp_path, monkeypatch
):
    path = write_jsonl(folder / "a.jsonl", ["one", "two"])
    old = earlier(path)
    assert api.ingest("mine", path, val_fraction=0, warehouse=tmp_path / "w").id == old.id
    monkeypatch.setattr(request.Request, "write", lambda *_: pytest.fail("read again"))
    assert api.ingest("mine", path, val_fraction=0, warehouse=tmp_path / "w").id == old.id
    assert Warehouse(tmp_path / "w").ids("corpora") == [old.id]


def test_a_corpus_that_reads_otherwise_is_neither_reused_nor_lost(earlier, folder, tmp_path):
    old = earlier(write_jsonl(folder / "a.jsonl", [[1, 2], [3]], "input_ids"))
    path = write_jsonl(folder / "a.jsonl", [[1], [2, 3]], "input_ids")
    with pytest.raises(api.GramgapError, match=r"another name.*gramgap rm mine"):
        api.ingest("mine", path, val_fraction=0, warehouse=tmp_path / "w")
    assert Warehouse(tmp_path / "w").named("corpora", "mine").id == old.id
    assert documents_of(api.ingest("new", path, val_fraction=0, warehouse=tmp_path / "w").train) == [
        [1],
        [2, 3],
    ]


def test_a_new_option_leaves_fingerprints_as_they_are(folder):
    @dataclass(frozen=True)
    class LaterReading(Reading):
        option: int | None = None

    path = write_jsonl(folder / "a.jsonl", ["one"])
    now, later = (
        request.Request([path], [], None, kind(), None, None, None) for kind in (Reading, LaterReading)
    )
    assert now.fingerprint() == later.fingerprint()


def test_seeded_splits_never_move():
    in_val = SeededSplit(0.1, 3).in_val(np.arange(100, dtype=np.uint64), np.ones(100, int))
    assert np.flatnonzero(in_val).tolist() == [20, 32, 35, 39, 46, 55, 56, 58, 61, 85]
