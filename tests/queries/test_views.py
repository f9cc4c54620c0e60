"""The views against figures worked out by hand, against numpy and against theory."""

from math import log

import numpy as np
import polars as pl
import pytest
from support import ingest_ids, small

from gramgap.flows import api
from gramgap.queries.database import Database, definitions

# At order 1, the train contexts are 1 (r = 3: then 2, 2, 3) and 2 (r = 1: then 1).
TRAIN, VAL = [[], [1, 2, 1, 3], [1, 2]], [[1, 2, 4], [4, 1]]
LOSSES = {"train": [(1, [9, 1, 0.5, 2]), (2, [7, 3])], "val": [(0, [8, 4, 2.5]), (1, [6, 5])]}


@pytest.fixture
def worked(store, tmp_path):
    ingest_ids(tmp_path, "hand", TRAIN, VAL)
    for name, scale in ("half", 0.5), ("a", 1):
        rows = [
            (5, split, doc, pos, float(loss * scale))
            for split, docs in LOSSES.items()
            for doc, losses in docs
            for pos, loss in enumerate(losses)
        ]
        pl.DataFrame(rows, ["step", "split", "doc", "pos", "loss"], orient="row").write_csv(
            tmp_path / "rows.csv"
        )
        api.import_losses(
            tmp_path / "rows.csv", "hand", name, order=1, control="half" if name == "a" else None
        )
    return lambda query, **options: api.sql(query, **{"runs": ["a"]} | options).rows()


def test_gaps_by_hand(worked):
    assert worked("select * exclude (run, step) from gap_by_frequency") == [
        (0, 0, 1, 0, 1, None, 5, None),
        (1, 1, 1, 1, 1, 0.5, 2.5, 2),
        (3, 3, 1, 2, 1, 2, 4, 2),
        (None, 2, 2, 2, 2, 8, 7, -1),
    ]
    assert worked("select r, gap from aligned_gap_by_frequency where gap is not null") == [
        (0, 4.5),
        (None, -1),
    ]
    assert worked("select gap, gap_low, interval_status from gap_overall") == [
        (pytest.approx(5.1 - 3.75), None, "too few documents")
    ]
    binned = worked("select bin, n_train, gap, train_p50, train_share from gap_by_bin", bins=[0, 1])
    assert binned == [
        ("0", 0, None, None, None),
        ("1+", 4, 1.625, 1.5, 6.5 / 22.5),
        ("no context", 2, -1, 8, 16 / 22.5),
    ]
    assert worked("select points, mean_gap, median_gap from gap_over_points where bin = 'all'") == [(2, 2, 2)]
    paired = worked("select val_delta, net_gap from versus_control where bin = 'all'", runs=None)
    assert paired == [pytest.approx((2.55, 0.675))]
    assert worked("select context, target, saved from memorised order by saved desc", runs=None)[0] == (
        [2],
        1,
        -0.25,
    )


def test_counts_by_hand(worked):
    entropy = log(3) - 2 / 3 * log(2)
    assert worked("select n, context, r from contexts order by context") == [(1, [1], 3), (1, [2], 1)]
    assert worked("select r, entropy from entropy_by_frequency") == [(1, 0), (3, pytest.approx(entropy))]
    assert worked("select * exclude (run, corpus, n) from ledger") == [(2, 4, 1, 3, 3, 1 / 3)]
    table = worked("select floor, val_loss from count_table where r = 3")
    assert table == [pytest.approx((entropy, -log((2 + 1 / 5) / 4)), abs=1e-6)]


def test_smoothing_and_slope(store):
    database, r = Database(store), np.array([1, 2, 3, 5, 16, 17, 20, 30, 36, 40, 50])
    database.frame("from gap_by_frequency")
    points = (
        "select unnest($r) as r, 'a' as run, 1 as step, 1 n_train, 1 n_val, 1 docs_train, 1 docs_val, 0 "
        "train_loss, 0 val_loss"
    )
    database.frame(f"create table points as select *, 2 / sqrt(r) as gap from ({points})", {"r": r.tolist()})
    database.frame("create or replace view gap_by_frequency as from points")
    halves = [max(3, round(each**0.5)) // 2 for each in r]
    expected = [(2 / r[max(i - half, 0) : i + half + 1] ** 0.5).mean() for i, half in enumerate(halves)]
    np.testing.assert_allclose(database.frame("select smooth_gap from gap_smoothed").to_series(), expected)
    assert database.frame("select slope, points from gap_slope(2, 20)").row(0) == (pytest.approx(-0.5), 6)


def test_a_count_table_s_gap_is_k_less_one_over_r(store):
    source = api.MarkovSource(vocab_size=512, order=1, continuations=8, zipf=0.3, documents=2000, length=100)
    api.synthetic_corpus("markov", source)
    everything = {
        "data__tokens": None,
        "probe__sequences": 20_000,
        "train__steps": 1,
        "train__epochs": 3,
        "train__batch": 512,
    }
    api.train(small(corpus="markov", order=1, **everything), "a")
    wide = "from count_table where r between 100 and 600"
    gap, theory = api.sql(f"select weighted_avg(gap, n_val), weighted_avg(7 / r, n_val) {wide}").row(0)
    assert gap == pytest.approx(theory, rel=0.15)
    bias = api.sql(
        "select avg(entropy + 7 / (2 * r)), avg(entropy) from entropy_by_context where r >= 100"
    ).row(0)
    assert bias[0] == pytest.approx(source.entropy, abs=0.001) and bias[1] < source.entropy - 0.005


def simulated(corpora, documents, rng):
    """Each corpus is a group. A document's targets share nearly all of their loss; the true gap is 0.5."""
    shape = corpora, 2, documents
    n = rng.integers(20, 60, shape)
    mean = 3 + np.array([0, 0.5])[:, None] + rng.normal(0, 0.8, shape) + rng.normal(0, 0.2, shape) / n**0.5
    grp, split, unit = np.indices(shape).reshape(3, -1)
    total = np.rint(mean * n * 2**20).astype(np.int64).ravel()
    return pl.DataFrame(
        {
            "run": "a",
            "step": 0,
            "grp": grp,
            "split": np.array(["train", "val"])[split],
            "unit": unit,
            "total": total,
            "n": n.ravel(),
        }
    )


def bootstrapped(store, units, threads=2, seed=0):
    database = Database(store, seed=seed)
    database.connection.register("units", units)
    return database.frame(f"set threads = {threads}; from bootstrap(units) order by grp")


def test_intervals_cover_the_truth(store):
    result = bootstrapped(store, simulated(600, 130, np.random.default_rng(0)))
    assert set(result["gap_status"]) == {"ok"}
    assert 0.92 <= ((result["gap_low"] < 0.5) & (result["gap_high"] > 0.5)).mean() <= 0.98
    assert 0.92 <= ((result["val_low"] < 3.5) & (result["val_high"] > 3.5)).mean() <= 0.98


def test_intervals_repeat_exactly_and_pool_many_documents(store):
    units = simulated(2, 9000, np.random.default_rng(1))
    result = bootstrapped(store, units)
    assert result.equals(bootstrapped(store, units.reverse(), threads=1))
    assert result[1].equals(bootstrapped(store, units.filter(grp=1)))
    assert not result.equals(bootstrapped(store, units, seed=1))
    width = 2 * 1.96 * 0.8 * (2 * 1.083 / 9000) ** 0.5  # 1.083 is for documents of unequal size
    np.testing.assert_allclose(result["gap_high"] - result["gap_low"], width, rtol=0.12)


@pytest.mark.parametrize(("documents", "status"), [(15, "too few documents"), (50, "approximate")])
def test_few_documents_withhold_or_mark_the_interval(store, documents, status):
    row = bootstrapped(store, simulated(1, documents, np.random.default_rng(0))).row(0, named=True)
    assert row["gap_status"] == status and (row["gap_low"] is None) == (documents < 20)


def test_every_view_opens_on_a_warehouse_with_no_runs(store):
    views = api.sql("show tables")["name"]
    for name in (name for name in definitions() if name in views and name != "documents"):
        assert api.sql(f"from {name}").is_empty(), name
    with pytest.raises(api.GramgapError, match=r"The views are: .*gap_by_bin"):
        api.sql("from gaps")


def test_a_query_reads_only_the_tables_that_it_names(store):
    database = Database(store)
    database.frame("select 2 * count(*) from documents")
    assert not database.has_read_probes
