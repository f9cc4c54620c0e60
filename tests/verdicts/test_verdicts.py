"""Verdicts and their sentences, on losses that are made up so that the truth is known."""

import numpy as np
import pytest
from support import gramgap
from verdicts.made_up import DOCUMENTS, bring, bring_seeds, ingest_noise, verdict

from gramgap.flows import api


@pytest.fixture
def folder(store, tmp_path):
    ingest_noise(tmp_path)
    return tmp_path


def flat(*losses):
    return [{1: loss} for loss in losses]


@pytest.mark.parametrize(
    ("losses", "word", "claim"),
    [
        ([3.0, 3.02, 3.01], "helps", "Over 3 seeds, the memory helps:"),
        (
            [5.5, 5.52, 5.51],
            "helps",
            "Over 3 seeds, the memory beats its control, but loses to another rival:",
        ),
        ([6.5, 6.52], "hurts", "Over 2 seeds, the memory hurts:"),
        ([5.7, 6.1, 5.9], "uncertain", "Over 3 seeds, it is uncertain whether the memory helps:"),
        ([3.0], "one seed", "One seed cannot settle whether the memory helps:"),
    ],
)
def test_it_helps_only_over_seeds_and_against_every_rival(folder, losses, word, claim):
    bring_seeds(folder, flat(*losses), flat(*[6.0] * len(losses)))
    row, finding = verdict(), api.finding("a0")
    assert (row["verdict"], row["seeds"], row["delta"]) == (
        word,
        len(losses),
        pytest.approx(np.mean(losses) - 6),
    )
    assert finding.sentences[0].startswith(claim) and 3 <= len(finding.sentences) <= 4
    assert (finding.advice is None) == (word in ("helps", "hurts"))
    assert word != "uncertain" or f"about {row['seeds_needed']} seeds" in finding.advice


def test_seeds_share_their_figures_whatever_is_in_view_and_whatever_else_is_stored(folder):
    noise = np.random.default_rng(0).normal(0, 0.2, (3, DOCUMENTS))
    bring_seeds(folder, flat(*(4 + noise)), flat(4.1, 4.15, 4.05))
    views = "verdicts", "versus_control_over_seeds", "gap_over_seeds", "savings"
    query = "select columns(lambda name: name not in ('run', 'rival_run')) from {} where run = '{}'"
    before = {view: api.sql(query.format(view, "a0")) for view in views}
    bring(folder, "wider", {1: 1.0}, config={"seed": 7, "memory": True, "width": 9}, control="b0")
    for view, rows in before.items():
        assert len(rows) and rows.equals(api.sql(query.format(view, "a2"), runs=["a2"])), view
        assert set(api.sql(f"select run from {view}", runs=["a2"])["run"]) == {"a2"}
    pooled = before["versus_control_over_seeds"].filter(bin="all")
    assert pooled["val_delta_low"].item() == pytest.approx(verdict()["delta_low"])
    assert verdict(run="wider")["obstacle"] == "the two also differ in width"


def test_seeds_that_share_one_control_are_one_seed(folder):
    bring(folder, "b", {1: 6.0}, config={"seed": 0, "memory": False})
    for seed in range(3):
        bring(folder, f"a{seed}", {1: 5 + seed / 100}, config={"seed": seed, "memory": True}, control="b")
    assert (verdict()["verdict"], verdict(run="a2")["seeds"]) == ("one seed", 1)
    assert "of 1 of the design's 3 seeds" in " ".join(api.finding("a2").remarks)


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [("seed", None), ("eval_seed", "eval_seed")],
    ids=["controls with no seed", "scored again"],
)
def test_copies_of_one_model_are_no_seeds(folder, ours, theirs):
    for seed in range(3):
        bring(folder, f"b{seed}", {1: 6.0}, config={theirs: seed} if theirs else None)
        bring(folder, f"a{seed}", {1: 3 + seed / 100}, config={ours: seed}, control=f"b{seed}")
    assert verdict()["verdict"] == "one seed"


def test_a_seed_that_failed_is_not_passed_over_unless_it_was_made_again(folder):
    def fail(name, seed):
        with (
            pytest.raises(api.GramgapError),
            api.Recorder(name, "noise", config={"seed": seed, "memory": True}, control="b0") as recorder,
        ):
            rows = np.arange(40).reshape(2, 20)
            for step, loss in enumerate([1.0, np.nan]):
                recorder.probe(step, "val", rows[:, :-1], rows[:, 1:], np.full((2, 19), loss))

    bring_seeds(folder, flat(3.0, 3.01), flat(6.0, 6.0))
    fail("first-try", 1)
    assert (verdict()["verdict"], verdict()["seeds"]) == ("helps", 2)
    fail("a2", 2)
    assert verdict()["obstacle"] == "1 of its seeds failed"


def test_a_seed_that_is_cut_short_gives_no_verdict(folder):
    bring_seeds(folder, [{100: 3.0}, {10: 3.01}], [{100: 4.0}, {10: 4.0}])
    assert verdict()["obstacle"] == "its seeds end at steps from 10 to 100"


def test_a_rival_that_is_missing_is_not_beaten(folder):
    bring_seeds(folder, flat(3.0, 3.01), flat(6.0, 6.0), against={"params": "dense"})
    assert api.sql("select distinct conclusion, unmet from conclusions").rows() == [
        ("beats its control", ["params"])
    ]
    assert "not been compared with a dense model" in " ".join(api.finding("a0").remarks)


def test_each_side_meets_the_other_at_its_own_best(folder):
    curves = [{10: 4.0 + e, 20: 3.0 + e, 30: 3.5 + e, 40: 5.0 + e} for e in (-0.01, 0.01)]
    bring_seeds(folder, curves, [{10: 5.0, 20: 4.5, 30: 4.0, 40: 3.5}] * 2)
    last, best = verdict(), verdict(moment="best")
    assert (last["verdict"], last["delta"], last["step"]) == ("hurts", pytest.approx(1.5), 40)
    assert (best["verdict"], best["delta"]) == ("helps", pytest.approx(-0.5))
    assert (best["step"], best["rival_step"]) == (20, 40)
    saved = api.sql("select steps_saved, lead, lead_step, stops_helping_step from savings", runs=["a0"])
    assert saved.row(0) == pytest.approx((25, 1.5, 20, 32.5), abs=0.5)
    assert "by 1.50 at step 20, and stops helping at about step 3" in api.finding("a0").sentences[2]


def test_a_win_over_a_control_that_is_past_its_best_is_not_called_help(folder):
    bring_seeds(folder, [{1: 3.5, 2: loss} for loss in (3.0, 3.01)], [{1: 2.0, 2: 4.0}] * 2)
    assert (verdict()["verdict"], verdict(moment="best")["verdict"]) == ("helps", "hurts")
    assert "wins at the last probe, but" in api.finding("a0").sentences[0]


def test_the_best_of_many_noisy_probes_is_no_gain(folder):
    noise = np.random.default_rng(0).normal(4, 0.5, (3, 30, DOCUMENTS))
    bring_seeds(folder, [dict(enumerate(each)) for each in noise], [dict.fromkeys(range(30), 4.0)] * 3)
    chosen_where_scored = noise.mean(2).min(1).mean() - 4
    best = verdict(moment="best")
    assert chosen_where_scored < -0.08 and abs(best["delta"]) < 0.05 and best["verdict"] == "uncertain"


def test_a_control_that_stopped_sooner_gives_no_verdict(folder):
    bring_seeds(folder, [{9: 3.0}, {9: 3.01}], [{5: 4.0}] * 2)
    assert verdict()["obstacle"] == "the two were never probed at the same step"
    assert api.compare("a0")["step", "rival_step", "val_delta"].row(0) == (9, 5, -1)
    assert "\nThey differ in memory. The rival is at step 5." in gramgap("compare", "a0")


@pytest.mark.parametrize(("seconds", "word"), [(100, "helps"), (50, "no verdict")])
def test_a_stated_rival_must_have_had_its_budget(folder, seconds, word):
    for seed in 0, 1:
        bring(folder, f"b{seed}", {5: 4.0}, config={"seed": seed, "memory": False}, costs={"seconds": 40})
        bring(
            folder,
            f"t{seed}",
            {5: 4.0, 9: 3.5},
            config={"seed": seed, "steps": 9},
            costs={"seconds": seconds},
        )
        stated = {"config": {"seed": seed, "memory": True}, "costs": {"seconds": 100, "parameters": 2e6}}
        bring(
            folder,
            f"a{seed}",
            {5: 3 + seed / 100},
            control=f"b{seed}",
            against={"time": f"t{seed}"},
            **stated,
        )
    row = verdict("time")
    assert (row["verdict"], row["rival_step"], row["delta"]) == (word, 9, pytest.approx(-0.495))
    assert api.sql("from costs", runs=["a0"]).row(0) == ("a0", 2_000_000, None, None, 100)
    assert "it takes 2.50 times the control's training time" in api.finding("a0").sentences[1]
    with pytest.raises(api.GramgapError, match="a0 depends on"):
        api.remove("t0")


def test_a_recorder_and_the_command_line_state_costs_and_configs(folder):
    with api.Recorder("recorded", "noise") as recorder:
        recorder.costs(parameters=np.int64(5), flops=1e20)
        for costs in {"flop": 1}, {"seconds": float("nan")}, {"seconds": "9"}:
            with pytest.raises(api.GramgapError, match="cost"):
                recorder.costs(**costs)
    bring(folder, "b", {1: 4.0})
    command = "import-losses", folder / "rows.parquet", "--corpus", "noise", "--name", "a", "--control", "b"
    gramgap(*command, "--set", "seed=3", "--cost", "flops=2e9", "--against", "params=b")
    assert api.sql("select flops, seed from costs join runs using (run)", runs=["a", "recorded"]).sort(
        "flops"
    ).rows() == [(2e9, 3), (1e20, None)]
    assert "budget are not stated" in verdict("params", run="a")["obstacle"]
    assert "differs in seed" in gramgap(*command, "--set", "seed=4", fails=True)


def test_a_run_with_no_control_leads_with_its_loss(folder):
    bring(folder, "alone", {1: np.log(20)}, config={"seed": 0})
    assert (
        api.finding("alone")
        .sentences[0]
        .startswith("The val loss of alone is 2.996 nats at step 1, which is a perplexity of 20.0")
    )
    bring(folder, "again", {1: np.log(20) + 0.02}, config={"seed": 1})
    assert api.finding("alone").sentences[1] == "Over 2 seeds it is 3.006 (95% interval 2.879 to 3.133)."
