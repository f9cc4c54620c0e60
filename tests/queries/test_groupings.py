"""One paired comparison, grouped by any column."""

import numpy as np
import polars as pl
import pytest
from support import SOURCE, gramgap, small

from gramgap.flows import api


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    root = tmp_path_factory.mktemp("groupings")
    api.synthetic_corpus("small", SOURCE, warehouse=root)
    api.train_with_control(small(), "a", warehouse=root)
    return root


@pytest.fixture
def targets(trained, monkeypatch):
    monkeypatch.setenv("GRAMGAP_WAREHOUSE", str(trained))
    rows = api.sql("from beside_control where split = 'val' qualify step = max(step) over ()")
    return rows.with_columns(delta=pl.col("loss") - pl.col("other_loss"))


def check(found, targets, level):
    expected = targets.group_by(level.cast(pl.String).alias("level")).agg(n=pl.len(), mean=pl.mean("delta"))
    both = found.filter(pl.col("n_val") > 0).join(expected, "level", "full", nulls_equal=True)
    assert both["n_val"].to_list() == both["n"].to_list()
    assert both["val_delta"].to_list() == pytest.approx(both["mean"].to_list(), abs=1e-5)
    assert found["contribution"].sum() == pytest.approx(targets["delta"].mean(), abs=1e-5)


@pytest.mark.parametrize("by", ["source", "target", "leaked", "pos"])
def test_each_value_is_a_group(targets, by):
    check(api.compare("a", by=by), targets, pl.col(by))


@pytest.mark.parametrize("by", ["match", "repeat", "visible"])
def test_lengths_are_grouped_by_doubling(targets, by):
    names = ["0", "1", "2-3", "4-7", "8-15", "16-31"]
    found = api.compare("a", by=by)
    check(found, targets, pl.col(by).map_elements(lambda length: names[length.bit_length()], pl.String))
    assert found["level"].to_list() == [name for name in names if name in found["level"]]


def test_every_way_to_ask_gives_the_same_interval(targets):
    columns = ["val_delta", "val_delta_low", "val_delta_high", "net_gap_low"]
    by_bin = api.sql("from versus_control qualify step = max(step) over ()")
    assert api.compare("a")[columns].equals(by_bin.filter(bin="all")[columns])
    by_r = api.compare("a", "a-control", by="r").sort("level")
    assert by_r[columns].equals(by_bin.filter(pl.col("bin") != "all").sort("bin")[columns])
    mixed = api.sql("from versus_counts qualify step = max(step) over ()")
    assert api.compare("a", "counts")[columns[:3]].equals(mixed[columns[:3]])
    alone = api.sql("from versus_baseline qualify step = min(step) over ()")
    assert api.compare("a", "a-counts", step=alone["step"].item())[columns[:3]].equals(alone[columns[:3]])


def test_a_run_does_not_differ_from_itself(targets):
    assert set(api.compare("a", "a", by="r").drop_nulls("val_delta")["val_delta"]) == {0}


def test_a_users_column_comes_from_sql_a_frame_or_a_file(targets, tmp_path):
    level = pl.when(pl.col("doc") < 20).then(pl.format("it's {}", pl.col("doc") % 2))
    labels = pl.DataFrame({"doc": range(20)}).with_columns(split=pl.lit("val"), **{"my kind": level})
    found = api.compare("a", by="my kind", labels=labels)
    check(found, targets, level)
    (tmp_path / "labels.csv").write_text("\ufeff" + labels.write_csv(separator=";").replace("\n", "\r\n"))
    labels.write_parquet(tmp_path / "labels.parquet")
    for file in "labels.csv", "labels.parquet":
        assert api.compare("a", by="my kind", labels=tmp_path / file).equals(found)
    assert "it's 1" in gramgap("compare", "a", "--by", "my kind", "--labels", tmp_path / "labels.csv")
    labels.rename({"my kind": "row"}).write_csv(tmp_path / "rows.csv")
    assert api.compare("a", by="row", labels=tmp_path / "rows.csv").equals(found)
    query = "with mine as (select *, pos < 9 as early from beside_control) from compare_by(mine, 'early')"
    check(api.sql(query).filter(step=targets["step"][0]), targets, pl.col("pos") < 9)


@pytest.mark.parametrize(
    ("labels", "cause"),
    [
        ({"doc": [1], "kind": ["x"]}, "has doc but no split"),
        ({"kind": ["x"]}, "none of the columns"),
        ({"target": [1], "other": ["x"]}, "no column 'kind'"),
        ({"target": [1, 1], "kind": ["x", "y"]}, "gives target 1 more than one kind"),
        ({"target": ["1.000"], "kind": ["x"]}, "plain whole number"),
        ({"target": ["１"], "kind": ["x"]}, "plain whole number"),
        ({"split": ["test"], "kind": ["x"]}, "must be train or val"),
        ({"target": [99], "kind": ["x"]}, "No row of the labels"),
    ],
)
def test_labels_that_say_nothing_clear_are_refused(targets, labels, cause):
    with pytest.raises(api.GramgapError, match=cause):
        api.compare("a", by="kind", labels=pl.DataFrame(labels))


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"by": "r'); drop table x; --"}, "There is no column"),
        ({"step": 3}, "probed val are: 7, 14"),
        ({"run": "a-control"}, "has no control"),
        ({"rival": "b"}, "no run named 'b'"),
    ],
)
def test_a_mistake_names_its_cause(targets, options, cause):
    with pytest.raises(api.GramgapError, match=cause):
        api.compare(**{"run": "a"} | options)


def test_good_turing_predicts_the_missing_mass_of_a_steady_source(store):
    api.synthetic_corpus("wide", api.MarkovSource(24, 2, 20, documents=600, length=24))
    api.train(small(corpus="wide", order=2, train__epochs=1, probe__sequences=2000), "a")
    rows = api.sql("from missing_mass where n_val > 300", runs=["a"])
    assert len(rows) > 1 and np.diff(rows["predicted"]).max() < 0
    assert rows["predicted"].to_list() == pytest.approx(rows["observed"].to_list(), abs=0.06)
