"""Warehouses that move or age."""

import json
import shutil

import numpy as np
import pytest
import torch
from support import AWKWARD, ROOT, gramgap
from torch.nn import functional as F

from gramgap.flows import api
from gramgap.queries.report.compose import compose
from gramgap.queries.report.pictures import pictures
from gramgap.warehouse.corpus import Corpus
from gramgap.warehouse.store import FORMAT, Warehouse

pytestmark = pytest.mark.filterwarnings("ignore:.*(probed the old way|checked for leaks)")
REMEDY = "gramgap run --again study"


def unpacked(format, folder):
    root = folder / AWKWARD / "*?"
    shutil.unpack_archive(ROOT / f"tests/fixtures/format-{format}.zip", root)
    return root


@pytest.fixture
def old(tmp_path, monkeypatch):
    monkeypatch.setenv("GRAMGAP_WAREHOUSE", str(unpacked(1, tmp_path)))
    return Warehouse()


@pytest.mark.parametrize("format", range(1, FORMAT + 1))
def test_every_format_opens_whole_wherever_it_is_moved(tmp_path, format):
    root = unpacked(format, tmp_path)
    assert api.verify(warehouse=root) == []
    for query, expected in json.loads((root / "answers.json").read_text()).items():
        assert [list(row) for row in api.sql(query, warehouse=root).rows()] == [
            pytest.approx(row) for row in expected
        ], query
    assert json.loads((root / "gramgap.json").read_text()) == {"format": format}  # reading changes nothing
    api.audit("study", ["bigram", "trigram"], warehouse=root)
    assert api.sql(
        "select count(*), count(distinct n_targets) from audits where run = 'study'", warehouse=root
    ).row(0) == (2, 1)
    assert len(api.reanalyze(order=2, warehouse=root)) == 4
    assert json.loads((root / "gramgap.json").read_text()) == {"format": FORMAT}

    (root / "gramgap.json").write_text(json.dumps({"format": FORMAT + 1}))
    with pytest.raises(api.GramgapError, match=f"has warehouse format {FORMAT + 1}"):
        api.runs(warehouse=root)


def test_runs_of_format_2_keep_their_keys_and_their_weights(tmp_path, monkeypatch):
    monkeypatch.setenv("GRAMGAP_WAREHOUSE", str(unpacked(2, tmp_path)))
    store, settings = Warehouse(), api.settings_of("study")
    before = {run.id: run["files"] for run in store.all("runs")}
    api.train_with_control(settings, "study")
    assert {run.id: run["files"] for run in store.all("runs")} == before

    model, ids = api.load("study"), torch.tensor(Corpus.open(store, "small").val.tokens[:8].astype(int))
    losses = F.cross_entropy(
        model(F.pad(ids[:-1], (1, 0), value=model.start)[None])[0], ids, reduction="none"
    )
    stored = api.sql(
        "select loss from losses where split = 'val' and doc = 0 and step = 4 order by pos", runs=["study"]
    )
    np.testing.assert_allclose(losses.detach(), stored["loss"], atol=1e-5)

    api.train(api.settings_of("study", {"engram": {}, "tables": "none"}), "new", control="study-control")
    assert api.sql("select distinct confounds from versus_control", runs=["new"]).rows() == [([],)]


def test_a_run_of_format_1_is_marked_wherever_its_gap_is_shown(old):
    assert api.runs().filter("old_probe")["run"].to_list() == ["study", "study-control"]
    assert api.headline("study")["note"].str.contains("probed the old way").all()
    for view in "gap_by_bin", "aligned_gap_by_bin", "gap_overall", "outcomes", "versus_control":
        assert api.sql(f"from {view}", runs=["study"])["old_probe"].all()
    with pytest.warns(match=REMEDY):
        api.sql("from gap_by_frequency", runs=["study"])
    page = compose(old, ["study"])
    assert "probed the old way" in page.findings[2] and REMEDY in page.notices[0]
    assert b"probed the old way" in next(pictures(page))[1]
    assert REMEDY in compose(old, ["imported", "study"]).notices[0]


def test_reanalysis_gives_format_1_its_matches_and_baselines(old):
    before = api.sql("select run, step, split, idx, loss from losses order by all")
    with pytest.warns(match="has not been checked for leaks.*gramgap reanalyze"):
        assert api.sql("select verdict from audits", runs=["study"]).item() == "no verdict"
    with pytest.raises(api.GramgapError, match=r"gramgap reanalyze study$"):
        api.compare("study", by="match")
    page = compose(old, ["study"])
    assert "There is no verdict" in page.findings[0] and "leaks unchecked" in page.stamp

    api.reanalyze()
    assert api.sql(
        "select run, step, split, idx, loss from losses order by all", runs=[*set(before["run"])]
    ).equals(before)
    query = "select count(*) - count(match), count(*) filter (leaked) > 0 from losses where run != 'ladder'"
    assert api.sql(query).row(0) == (0, True)
    assert set(api.sql("select run from versus_baseline")["run"]) == {"study", "recorded", "imported"}
    assert api.sql("select leaks from audits", runs=["study"]).item() == "left out"
    assert not any(each.changed for each in api.reanalyze()) and api.verify() == []


def test_a_command_that_names_one_says_how_to_train_it_again(old):
    settings = api.settings_of("study")
    forked = api.settings_of("study", {"fork": {"run": "study", "step": 1}})
    for call in (
        lambda: api.run(settings, "study"),
        lambda: api.retrain("study", ["bigram"]),
        lambda: api.train(forked, "fork"),
    ):
        with pytest.raises(api.GramgapError, match=REMEDY):
            call()
    printed = gramgap(*REMEDY.split()[1:])
    assert "study-again.html" in printed and "old way" not in printed
    assert api.settings_of("study-again") == settings
    again = api.sql("select control, old_probe from runs where run = 'study-again'")
    assert again.rows() == [("study-again-control", False)]
    assert api.verify() == []


def test_what_format_2_leaves_alone_is_reused(old, tmp_path):
    brief = {"stage_steps": [2] * 5, "batch_size": 8, "dev_trials": 1, "test_trials": 2}
    api.sql("select step, split, doc, pos, loss from losses", runs=["imported"]).write_csv(
        tmp_path / "rows.csv"
    )
    before = {run.id: run["files"] for run in old.all("runs")}
    api.train_curriculum(api.configure_curriculum("tiny", brief), "ladder")
    api.import_losses(tmp_path / "rows.csv", "small", "imported")
    assert {run.id: run["files"] for run in old.all("runs")} == before


def test_a_curriculum_of_format_4_joins_its_new_seeds(tmp_path):
    root = unpacked(4, tmp_path)
    brief = {"stage_steps": [2] * 5, "batch_size": 8, "dev_trials": 1, "test_trials": 2}
    for name, seed in ("ladder", 0), ("another", 1):
        api.train_curriculum(api.configure_curriculum("tiny", brief | {"seed": seed}), name, warehouse=root)
    assert api.sql("select distinct run, seeds from networks", warehouse=root).rows() == [("ladder", 2)]
    assert "on each of 2 seeds" in api.report("ladder", warehouse=root).read_text(encoding="utf-8")


def test_a_control_that_format_1_recorded_pairs_with_a_new_run(old):
    with api.Recorder("new", "small", control="recorded") as recorder:
        rows = Corpus.open(old, "small").val.tokens.reshape(-1, 8)[:24]
        recorder.probe(1, "val", rows[:, :-1], rows[:, 1:], np.sqrt(rows[:, 1:].astype(float)) + 1)
    delta, targets = api.sql(
        "select val_delta, n_val from versus_control where bin = 'all'", runs=["new"]
    ).row(0)
    assert delta == pytest.approx(1, abs=1e-5) and targets > 20 * 7
