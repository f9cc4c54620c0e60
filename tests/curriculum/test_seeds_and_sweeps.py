"""Several seeds and several networks, from training to their report."""

import pytest
from curriculum.own_networks import BRIEF, own

from gramgap.flows import api
from gramgap.queries.report.compose import compose
from gramgap.queries.report.parts import Table

LEARNS_TO_READ = BRIEF | {
    "network": "lstm",
    "network.hidden": 32,
    "learning_rate": 0.02,
    "stage_steps": [40, 1, 1, 1, 1],
    "batch_size": 32,
    "dev_trials": 20,
    "test_trials": 100,
}


def networks_table(store, *runs):
    parts = [part for section in compose(store, runs).sections for part in section.parts]
    return next(part.rows for part in parts if isinstance(part, Table) and part.title == "Networks")


def test_seeds_are_one_network_and_a_second_name_is_no_seed(store):
    settings = api.configure_curriculum("tiny", LEARNS_TO_READ)
    api.train_curriculum(settings, "alias")
    api.curriculum(settings, "a", seeds=2)
    assert api.runs()["run"].to_list() == ["a", "a-seed1", "alias"]

    each = api.sql("select accuracy from stages where stage = 1 and run != 'alias'")["accuracy"]
    over_seeds = api.sql("select run, seeds, worst, best from networks where stage = 1")
    assert each.min() < each.max()
    assert over_seeds.rows() == [("a", 2, each.min(), each.max())]
    assert "on each of 2 seeds" in api.finding("a-seed1").sentences[0]

    (row,) = networks_table(store, "a", "alias").rows(named=True)
    assert row["1. perceive one character"] == f"{each.min():.1%} to {each.max():.1%}"
    assert api.sql("select min(seconds) from costs").item() > 0
    assert {"ladder", "state-left", "state-right", "state-carry"} <= api.charts("a").keys()


def test_a_seed_that_diverged_is_not_passed_over(store, tmp_path):
    setup, tick = "self.seed = torch.initial_seed()", "if self.training and self.seed: glimpse = glimpse / 0"
    with pytest.raises(api.GramgapError, match="diverged"):
        api.curriculum(own(tmp_path, setup=setup, tick=tick), "a", seeds=2)
    assert "Training failed for a-seed1" in api.finding("a").sentences[0]


def test_a_taken_name_is_refused_before_any_seed_trains(store):
    api.train_curriculum(api.configure_curriculum("tiny", BRIEF | {"seed": 7}), "a-seed1")
    with pytest.raises(api.GramgapError, match="'a-seed1' was made from other inputs"):
        api.curriculum(api.configure_curriculum("tiny", BRIEF), "a", seeds=2)
    assert not store.has_name("runs", "a")


def test_a_sweep_compares_networks_and_goes_on_past_a_cheat(store, tmp_path):
    own(tmp_path, tick="SEEN.append(glimpse); glimpse = sum(SEEN[-2:])")
    (tmp_path / "nets.toml").write_text(
        'study = "curriculum"\npreset = "tiny"\nseeds = [0, 1]\n'
        '[arms.cheat]\nnetwork = "own_network.py:Own"\n'
        '[arms.small]\nnetwork = {use = "lstm", hidden = 8}\n'
        '[arms.large]\nnetwork = {use = "lstm", hidden = 16}\n'
    )
    result = api.sweep(api.read_sweep(tmp_path / "nets.toml", BRIEF, "nets"))
    assert list(result.failures) == ["nets.cheat,seed=0", "nets.cheat,seed=1"]
    assert result.table["run", "seeds"].rows() == [("nets.small,seed=0", 2), ("nets.large,seed=0", 2)]
    assert result.table["parameters"][0] < result.table["parameters"][1]
    assert "carries more than its state" in result.report.read_text(encoding="utf-8")
    assert networks_table(store, "nets")["seeds"].to_list() == [2, 2]


def test_an_unknown_study_is_refused(tmp_path):
    (tmp_path / "nets.toml").write_text('study = "ladder"\nseeds = [0, 1]')
    with pytest.raises(api.GramgapError, match="study is frequency or curriculum"):
        api.read_sweep(tmp_path / "nets.toml")
