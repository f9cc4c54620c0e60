"""Sweeps and reanalysis, in Python."""

import polars as pl
import pytest
from support import ROOT, rows_of, small, small_toml

from gramgap.flows import api
from gramgap.flows.studies.training import running as training


def test_a_sweep_shares_controls_survives_a_failure_and_redoes_only_what_is_missing(
    store, tmp_path, monkeypatch
):
    (path := tmp_path / "s.toml").write_text(
        f"seeds = [0, 1]\n{small_toml()}\n[grid]\ntables.rows = [64, 4096, 2147483648]"
    )
    result = api.sweep(api.read_sweep(path))
    assert list(result.failures) == [f"s.tables.rows=2147483648,seed={seed}" for seed in (0, 1)]
    assert len(result.table) == 4 and len(store.ids("runs")) == 4 + 2 + 1  # runs, controls, one baseline
    assert sorted(api.sql("select seeds from outcomes_over_seeds")["seeds"]) == [1, 2, 2, 2]
    page = result.report.read_text()
    assert "of 2 beat the control mixed with" in page
    assert "against tables.rows" in page and "2147483648,seed=1 failed" in page

    trained, train = [], training._train
    monkeypatch.setattr(
        training, "_train", lambda plan, name, *rest: trained.append(name) or train(plan, name, *rest)
    )
    path.write_text(path.read_text().replace("2147483648", "512"))
    assert not api.sweep(api.read_sweep(path)).failures
    assert trained == ["s.tables.rows=512,seed=0", "s.tables.rows=512,seed=1"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[grid]\ntables.row = [1]", "Did you mean tables.rows"),
        ("[grid]\ntables.rows = 4", "needs a list"),
        ("[grid]\ntables.rows = [4, 4]", "twice"),
        ("[grid]\ntables.beta1 = [0.5, 0.6]", "no effect"),
        (f"seeds = {list(range(200))}\n[grid]\ntables.rows = {list(range(1, 201))}", "40,000 runs"),
        ("", "varies nothing"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_sweep_is_refused_whole(tmp_path, text, cause):
    (path := tmp_path / "s.toml").write_text(text)
    with pytest.raises(api.GramgapError, match=cause):
        api.read_sweep(path)


@pytest.mark.parametrize("name", ["table-size", "remedies"])
def test_the_shipped_sweeps_have_one_control_a_seed(name):
    members = api.read_sweep(ROOT / "sweeps" / f"{name}.toml").members
    assert (len(members), len({member.control for member in members})) == (8, 2)


def test_reanalysis_at_another_order_equals_a_run_at_that_order(store, tmp_path):
    api.train_with_control(small(), "a")
    (query := tmp_path / "queries" / "mine.sql").parent.mkdir()
    query.write_text("select count(*) as n from runs")
    with pytest.raises(api.GramgapError, match="reanalyze a --order 2"):
        api.sql("from losses", order=2)

    def again():
        return api.reanalyze(order=2, bins=[0, 1, 10], sql=query.parent)

    before = rows_of("a")
    run, mine = again()
    assert (
        run.changed
        and mine.changed
        and pl.read_parquet(mine.path, glob=False, hive_partitioning=False).item() == 3
    )
    assert [each.changed for each in again()] == [False, False] and rows_of("a") == before
    query.write_text("select 5")
    assert [each.changed for each in again()] == [False, True]
    api.audit("a")
    assert again()[0].changed

    api.train(small(order=2), "b")
    columns = "select * exclude (run) from gap_by_frequency"
    assert api.sql(columns, runs=["a"], order=2).equals(api.sql(columns, runs=["b"]))
