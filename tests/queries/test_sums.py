"""Stored sums change no figure, and are never taken for those of other rows."""

import numpy as np
import pytest
from polars.testing import assert_frame_equal
from support import small

from gramgap.flows import api
from gramgap.warehouse import sums
from gramgap.warehouse.corpus import Corpus

VIEWS = (
    "gap_by_bin",
    "gap_intervals",
    "gap_by_frequency",
    "gap_overall",
    "gap_over_seeds",
    "trace_by_frequency",
)


def figures(**options):
    return [api.sql(f"from {view} order by all", **options) for view in VIEWS]


def reads_rows(table, run="a", **options):
    return len(api.sql(f"from stored_unsummed_{table} limit 1", runs=[run], **options)) > 0


def assert_same(ours, theirs):
    for one, other in zip(ours, theirs, strict=True):
        assert len(one)
        assert_frame_equal(one, other, check_exact=True)


@pytest.fixture
def leaky(store, tmp_path):
    """The corpus `leaky`, in which a third of the val documents are train documents."""
    corpus = Corpus.open(store, "small")
    train, val = (split.tokens.reshape(-1, 24) for split in (corpus.train, corpus.val))
    np.save(tmp_path / "train.npy", train)
    np.save(tmp_path / "val.npy", np.concatenate([val, train[: len(val) // 2]]))
    api.ingest("leaky", tmp_path / "train.npy", tmp_path / "val.npy")
    return small(corpus="leaky", probe__trace=True)


def test_every_figure_is_the_same_from_sums_as_from_rows(store, leaky, monkeypatch):
    api.train_with_control(leaky, "a")
    api.reanalyze("a", order=2)
    ways = [{}, {"keep_leaked": True}, {"order": 2}, {"bins": [0, 4]}, {"runs": ["a"]}]
    from_rows = [figures(**way) for way in ways]
    assert reads_rows("scores") and not from_rows[0][0].equals(from_rows[1][0])

    monkeypatch.setattr(sums, "WORTH_SUMMING", 1)
    api.train_with_control(leaky, "a")
    assert len(store.ids("sums")) == 4
    assert not reads_rows("scores") and not reads_rows("trace")
    for way, expected in zip(ways, from_rows, strict=True):
        assert_same(figures(**way), expected)

    api.reanalyze("a", order=2)
    assert not reads_rows("scores", order=2)
    assert_same(figures(order=2), from_rows[2])

    store.discard("sums", next(each.id for each in store.all("sums") if each["table"] == "scores"))
    assert_same(figures() + figures(order=2), from_rows[0] + from_rows[2])
    assert not api.verify()
    api.remove("a", "a-control")
    assert not store.ids("sums")


def test_rows_that_are_imported_later_are_counted(store, tmp_path, monkeypatch):
    monkeypatch.setattr(sums, "WORTH_SUMMING", 1)
    api.train(small(), "a")
    for step in 7, 14:
        rows = api.sql("select step, split, doc, pos, loss from losses where step = ?", [step], runs=["a"])
        rows.write_parquet(path := tmp_path / f"{step}.parquet")
        api.import_losses(path, "small", "i")
        assert api.sql("select max(step) from gap_intervals", runs=["i"]).item() == step
        api.reanalyze("i")
        assert not reads_rows("scores", "i")
