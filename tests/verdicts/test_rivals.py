"""Costs, the rivals of equal cost, further seeds and the search, on models that are really trained."""

import pickle
import shlex
from dataclasses import replace
from math import inf

import pytest
from support import ROOT, SOURCE, gramgap, own_memory, plan_of, small, small_toml

from gramgap.flows import api
from gramgap.flows.studies.graph import Runner
from gramgap.flows.studies.search import SEED, between_the_best
from gramgap.flows.studies.training import running
from gramgap.flows.studies.training.rivals import lengthened, of_equal_parameters
from gramgap.flows.sweep import Member, Rates
from gramgap.models.costs import count_parameters


@pytest.fixture
def trained(monkeypatch):
    """The names of the runs that are trained from now on."""
    names, train = [], running._train
    monkeypatch.setattr(
        running, "_train", lambda plan, name, *rest: names.append(name) or train(plan, name, *rest)
    )
    return names


def test_costs_are_those_worked_out_by_hand(store):
    api.train_with_control(small(model__backbone="modern"), "a")
    ours, control = api.sql("from costs", runs=["a", "a-control"]).to_dicts()
    width, length, ids = 16, 16, 48
    assert control["parameters"] == 12 * width**2 + 2 * ids * width
    assert control["active_parameters"] == 12 * width**2 + ids * width + width
    tokens = 2 * store.named("corpora", "small")["tokens"]["train"]
    assert (
        control["flops"] == 6 * (12 * width**2 + ids * width + 2 * length * width) * tokens == ours["flops"]
    )
    assert ours["parameters"] == sum(each.numel() for each in api.load("a").parameters())
    assert ours["active_parameters"] - control["active_parameters"] == 2 * width
    assert 0 < control["seconds"] < 60


@pytest.mark.parametrize(
    ("init", "read", "a_token", "a_step"),
    [
        ("self.net = nn.LSTM(16, 16, batch_first=True)", "self.net(hidden)[0]", 6 * 8 * 16**2, 0),
        ("self.net = nn.Parameter(torch.eye(16))", "hidden @ (self.net @ self.net)", 6 * 16**2, 6 * 16**3),
    ],
    ids=["recurrent", "a product of weights"],
)
def test_the_flops_of_any_memory_are_counted(store, tmp_path, init, read, a_token, a_step):
    plan = plan_of(store, own_memory(tmp_path, read, init=init))
    more = plan.costs["flops"] - plan.without_memory().costs["flops"]
    tokens = 2 * store.named("corpora", "small")["tokens"]["train"]
    assert more == pytest.approx(a_token * tokens + a_step * plan.schedule.steps, rel=0.02)


@pytest.mark.parametrize("backbone", ["gpt2", "modern"])
@pytest.mark.parametrize("rows", [64, 4096, 1 << 20])
def test_the_dense_rival_has_as_many_parameters_and_few_more(store, backbone, rows):
    plan = plan_of(store, small(model__backbone=backbone, tables__rows=rows))
    rival = of_equal_parameters(plan)
    assert (
        1 <= count_parameters(rival.sketch()) / count_parameters(plan.sketch()) < (1.4 if rows == 64 else 1.1)
    )
    assert not rival.settings.active


def test_a_rival_that_cannot_fit_is_refused_with_its_size_before_anything_trains(store, monkeypatch):
    from gramgap.flows.studies.training import estimate

    monkeypatch.setattr(estimate, "available_memory", lambda: 1.4e9)
    with pytest.raises(
        api.GramgapError, match=r"rival params would have 3\d,\d{3},\d{3} parameters.*GB of memory"
    ):
        api.run(small(tables__rows=1 << 20), "a", against=["params"])
    assert not store.ids("runs")
    assert api.dry_run(small(tables__rows=1 << 20), of_dense_rival=True).backbone_parameters > 1 << 25


def test_each_rival_gets_its_budget_and_more_seeds_reuse_the_runs(store, trained):
    settings, rivals = small(matrices__d=True, tables__rows=256, train__warmup=4), ["params", "flops", "time"]
    api.run(settings, "a", against=rivals)
    assert set(api.sql("select verdict from verdicts")["verdict"]) <= {"one seed", "no verdict"}
    trained.clear()
    command = shlex.split(api.finding("a").advice.partition("gramgap ")[2])
    assert command == ["run", "--again", "a", "--name", "a", "--seeds", "3", "--against", "params,flops,time"]
    api.run(settings, "a", seeds=2, against=rivals)
    assert "a-seed1" in trained and all(name.startswith("a-seed1") for name in trained)

    printed = gramgap(*command)
    last = {
        row["rival"]: row for row in api.sql("from verdicts where moment = 'last'", runs=["a"]).to_dicts()
    }
    assert list(last) == ["control", "counts", *rivals] and {row["seeds"] for row in last.values()} == {3}
    assert 1 <= last["params"]["rival_parameters"] / last["params"]["parameters"] < 1.2
    assert last["flops"]["rival_flops"] == pytest.approx(last["flops"]["flops"], rel=0.06)
    ours, control = api.sql("select seconds from costs", runs=["a", "a-control"])["seconds"]
    assert last["time"]["rival_step"] == pytest.approx(14 * max(ours / control, 1), abs=1)
    longer = api.settings_of("a-flops").train
    assert longer.warmup == round(4 * longer.steps / 14) and longer.steps > 14

    *lines, _ = printed[printed.index("Over 3 seeds") :].splitlines()
    assert max(map(len, lines)) <= 100 and f"{last['flops']['delta']:.4f}" in lines[-3]
    compared = api.compare("a", "flops").row(0, named=True)
    assert compared["rival_step"] == longer.steps and "train.steps" in compared["differs"]


def test_a_longer_rival_freezes_as_much_later(store):
    plan = plan_of(store, small(interventions=[{"action": "freeze_backbone", "epoch": 1}], probe__steps=[5]))
    longer = lengthened(plan.without_memory(), 28)
    assert (longer.settings.interventions[0].step, longer.schedule.probe_steps) == (14, {10, 28})


def test_a_stored_control_is_trained_again_for_each_seed(store, trained):
    api.train(small().without_memory(), "plain")
    api.run(small(), "a", seeds=2, control="plain")
    assert sorted(trained) == ["a", "a-seed1", "plain", "plain-seed1"]
    query = "select seeds, obstacle from verdicts where rival = 'control' and moment = 'last'"
    assert api.sql(query, runs=["a"]).row(0) == (2, None)
    api.run(small(model__width=32), "wide", control="plain")
    assert api.sql(query, runs=["wide"]).row(0) == (1, "the two also differ in model.width")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"seeds": 0}, "from 1 to 100"),
        ({"against": ["size"]}, "no rival 'size'"),
        ({"control": "nobody"}, "no run named 'nobody'"),
        ({"control": "a"}, "its own control"),
    ],
)
def test_a_bad_request_is_refused(store, options, cause):
    with pytest.raises(api.GramgapError, match=cause):
        api.run(small(), "a", **options)


def test_audits_and_benefits_pool_their_seeds(store):
    api.train_with_control(small(), "a")
    assert api.sql("select verdict from benefits").item() == "one seed"
    api.audit("a", ["bigram"], seeds=3)
    api.retrain("a", ["tables"], 3)
    for pooled, each in ("audits_over_seeds", "audits"), ("benefits_over_seeds", "benefits"):
        row, deltas = (
            api.sql(f"from {pooled}", runs=["a"]).row(0, named=True),
            api.sql(f"from {each}")["delta"],
        )
        assert (row["seeds"], row["delta"]) == (3, pytest.approx(deltas.mean()))
        assert row["delta_low"] < deltas.min() and row["verdict"] in ("relied on", "helps")


def test_a_search_uses_no_document_and_no_seed_of_the_verdict(store, tmp_path, trained):
    api.synthetic_corpus("more", api.MarkovSource(32, 2, 3, documents=900, length=SOURCE.length))
    head = 'seeds = [0, 1]\nagainst = ["params"]\nsearch = [0.001, 3]\n'
    (path := tmp_path / "s.toml").write_text(head + small_toml())
    sweep = api.read_sweep(path, {"corpus": "more", "probe.sequences": 32, "tables.rows": 256}, "s")
    result = api.sweep(sweep)
    trials = [name for name in trained if ".search-" in name]
    assert not result.failures and len(trials) == 3 * 3 and len(trained) == 9 + 2 * 3

    def documents(runs):
        return set(api.sql("select distinct doc from losses where split = 'val'", runs=runs)["doc"])

    assert len(documents(trials)) >= 20 and not documents(trials) & documents(list({*trained} - {*trials}))
    assert set(api.sql("select seed from runs", runs=trials)["seed"]) == {SEED}
    run, control, dense = (
        api.settings_of(f"s.seed=1{suffix}").train for suffix in ("", "-control", "-params")
    )
    wider = api.settings_of("s.seed=1-params").model.width / 16
    assert (run.lr, run.memory_rate, control.lr) == pytest.approx((0.009, 3, 0.009))
    assert wider > 1 and dense.lr == pytest.approx(0.009 / wider**0.5)
    assert set(api.sql("select obstacle from verdicts")["obstacle"]) == {None}
    assert "The rates that the search chose" in result.report.read_text()
    at_the_ends = "its highest factor for the control, its highest factor for the memory and its highest"
    for finding in result.report.finding, api.finding("s.seed=1"):
        assert at_the_ends in " ".join(finding.remarks)
    assert pickle.loads(pickle.dumps(result.report)).finding.sentences == result.report.finding.sentences
    trained.clear()
    assert not api.sweep(sweep).failures and not trained
    assert len(api.reanalyze()) == 2

    crowded = api.sweep(api.read_sweep(path))
    assert all("leaves alone" in why for why in crowded.failures.values()) and len(crowded.failures) == 2


@pytest.mark.parametrize(
    ("losses", "factor"),
    [
        ({1: 6.0, 4: 5.1, 16: 5.0, 64: 5.9}, 8),
        ({64: 5.1, 1: 5.05, 4: 5.9, 16: 5.0}, 32),
        ({1: 5.0, 4: 5.1, 16: 6.0}, 2),
        ({1: 6.0, 4: 5.0, 16: inf}, 2),
        ({3: 5.0}, 3),
    ],
)
def test_a_search_goes_on_between_its_best_factor_and_the_better_neighbour(losses, factor):
    assert between_the_best(losses) == factor


def test_a_rate_between_two_poor_factors_wins(store, tmp_path):
    (path := tmp_path / "s.toml").write_text("seeds = [0]\nsearch = [0.004, 1000]\n" + small_toml())
    result = api.sweep(api.read_sweep(path, {"probe.sequences": 4, "tables": "none"}, "s"))
    assert api.settings_of("s.seed=0").train.lr == pytest.approx(2 * small().train.lr)
    assert "The search chose" not in " ".join(result.report.finding.remarks)


def test_only_a_rate_that_was_searched_can_lie_at_an_end_of_the_search():
    member = Member("a", small(), search=(1, 3, 10), rates=Rates(backbone=3, memory=10))
    assert member.search_ends == {"memory": "highest"}
    assert replace(member, against=("params",)).search_ends == {"memory": "highest", "params": "lowest"}
    assert replace(member, settings=small(tables="none")).search_ends == {}
    assert replace(member, search=(10,)).search_ends == {}


def test_a_rate_that_diverges_loses_and_every_step_of_a_search_can_be_sent_to_a_worker(store, tmp_path):
    class Sending(Runner):
        def __reduce__(self):
            raise AssertionError("A runner stays where it is.")

        def start(self, step):
            return super().start(replace(step, work=pickle.loads(pickle.dumps(step.work))))

    head = 'seeds = [0]\nagainst = ["time"]\nsearch = [0.001, 1000]\n'
    (path := tmp_path / "s.toml").write_text(head + small_toml())
    changes = {"probe.sequences": 4, "train.lr": 1000}
    assert not api.sweep(api.read_sweep(path, changes, "s"), runner=Sending()).failures
    assert "failed" in api.runs()["state"] and api.settings_of("s.seed=0").train.lr == 1


def test_a_sweep_over_tokens_draws_each_verdict_against_scale(store, tmp_path):
    (path := tmp_path / "s.toml").write_text(
        f"seeds = [0, 1]\n{small_toml()}\n[grid]\ndata.tokens = [2000, 4000]"
    )
    assert 'id="scale-against-control"' in api.sweep(api.read_sweep(path)).report.read_text()


@pytest.mark.parametrize("name", ["league", "league-gpu"])
def test_the_league_has_every_built_in_memory(name):
    from gramgap.models.designs import built_in

    members = api.read_sweep(ROOT / "sweeps" / f"{name}.toml").members
    assert {name for member in members for name in member.settings.active} == {*built_in("memories")}
    assert {(each.against, len(each.search), each.settings.model.backbone.use) for each in members} == {
        (("params", "flops", "time"), 4, "modern")
    }
