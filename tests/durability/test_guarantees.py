"""The guarantees. Each check passes as things are, and fails once its guarantee is broken."""

import json
from dataclasses import replace

import numpy as np
import pytest
import torch
from support import SOURCE, every_key, ingest_ids, own_memory, rows_of, small
from verdicts.made_up import false_share

from gramgap.flows import api
from gramgap.flows.api import recorder
from gramgap.flows.studies.training import plan, running
from gramgap.models import sampling
from gramgap.models.checking import checks
from gramgap.models.measuring import Measurer
from gramgap.models.model import LanguageModel
from gramgap.models.schedule import Schedule
from gramgap.models.settings import USUAL_MEMORIES
from gramgap.queries import database
from gramgap.queries.report import exact
from gramgap.queries.report.compose import compose
from gramgap.warehouse.catalog import Catalog
from gramgap.warehouse.configs import dotted
from gramgap.warehouse.counts import StoredCounts
from gramgap.warehouse.ingestion.splitting import SeededSplit
from gramgap.warehouse.matching.passages import Passages
from gramgap.warehouse.relations import with_controls
from gramgap.warehouse.runs import checkpoints, read_checkpoint
from gramgap.warehouse.store import Warehouse

BLOCKS, MATRICES = {"data.layout": "blocks", "blocks.count": 500}, {"matrices.d": True, "matrices.c": True}
ADAMW, MASK = {"tables.optimizer": "adamw"}, {"action": "mask_rows", "step": 1, "r": [1, 2]}
# For each key: another value, and what else must be set for it to matter.
CHANGES = {
    **{"corpus": ("other", {}), "order": (2, {}), "seed": (1, {})},
    **{"data.layout": ("blocks", {}), "data.tokens": (3000, {}), "data.seed": (1, {})},
    **{
        "blocks.count": (600, BLOCKS),
        "blocks.loss": ("next", BLOCKS),
        "blocks.val": ("resampled", BLOCKS),
        "blocks.flatten": (0.5, BLOCKS),
    },
    **{"model.layers": (2, {}), "model.heads": (1, {}), "model.width": (8, {}), "model.length": (12, {})},
    **{
        "tables.orders": ([2], {}),
        "tables.rows": (99, {}),
        "tables.hashes": (2, {}),
        "tables.min_r": (3, {}),
    },
    **{"tables.addressing": ("exact", {"tables.rows": 1 << 14}), "tables.injection": ("values", {})},
    "tables.layer": (1, {"tables.injection": "after_attention", "model.layers": 2}),
    **{
        "tables.init": ("zero", {}),
        "tables.optimizer": ("sgd", {}),
        "tables.lr": (0.01, {}),
        "tables.beta2": (0.5, {}),
    },
    **{"tables.beta1": (0.5, ADAMW), "tables.weight_decay": (0.5, ADAMW)},
    **{"matrices.d": (True, {}), "matrices.c": (True, {}), "matrices.candidates": (2, MATRICES)},
    **{f"matrices.{key}": (True, MATRICES) for key in ("gate", "qk_norm", "value_projection")},
    **{
        "train.epochs": (2, {}),
        "train.steps": (2, {"train.epochs": 3}),
        "train.batch": (99, {}),
        "train.accumulation": (3, {}),
    },
    **{
        "train.shuffle": (False, {"train.epochs": 2}),
        "train.lr": (0.01, {}),
        "train.betas": ([0.5, 0.5], {}),
    },
    **{
        "train.weight_decay": (1, {}),
        "train.warmup": (3, {}),
        "train.clip": (0.01, {}),
        "train.decay": ([1, 3], {}),
        "train.checkpoints": ([1], {}),
    },
    **{
        "train.precision": ("bfloat16", {"train.precision": "float32"}),
        "train.threads": (2, {"train.threads": 1}),
    },
    **{
        "probe.steps": ([1], {}),
        "probe.per_epoch": (2, {}),
        "probe.sequences": (8, {}),
        "probe.trace": (True, {}),
    },
    "probe.trace_batches": (2, {"probe.trace": True, "train.batch": 16, "data.tokens": 600}),
    "interventions.action": (
        [{"action": "freeze_backbone", "step": 1}],
        {"interventions": [{"action": "freeze_tables", "step": 1}]},
    ),
    "interventions.step": ([MASK | {"step": 2}], {"interventions": [MASK]}),
    "interventions.r": ([MASK | {"r": [1, 9]}], {"interventions": [MASK]}),
    "interventions.epoch": ([{"action": "reseed_hash", "epoch": 1}], {"train.epochs": 2}),
    "interventions.every_epoch": ([{"action": "reset_tables", "every_epoch": True}], {"train.epochs": 2}),
    "builtin.vocab_size": (
        257,
        {"corpus": None, "builtin.documents": 30, "builtin.vocab_size": 256, "data.tokens": 3000},
    ),
    "builtin.documents": (
        40,
        {"corpus": None, "builtin.documents": 30, "builtin.vocab_size": 256, "data.tokens": 3000},
    ),
}
ALONE, MODERN = {"tables": "none", "model.layers": 3}, {"model.backbone": "modern"}
LAYERED = {"model.layers": 2, "tables.injection": "values", "tables.layer": "all"}
TEXT = {"corpus": None, "builtin.documents": 30, "builtin.vocab_size": 256, "data.tokens": 3000}
OF_ROWS = {"second_moment": "row", "idle_decay": 0.1, "dropout": 0.5}
CHANGES |= {
    "model.backbone": ("modern", {}),
    "backbone.embedding_rate": (1, MODERN),
    "train.optimizer": ("muon", {}),
    "train.muon_lr": (0.1, {"train.optimizer": "muon"}),
    "train.cooldown": (1, {}),
    "train.memory_rate": (2, {}),
    "probe.for_search": (True, {"probe.sequences": 4}),
    "tables.per_layer": (True, LAYERED),
    "tables.width": (4, {}),
    "tables.scale": (0.1, {}),
    "tables.rows_per_token": (3, {"tables.rows": 1 << 14}),
    **{f"tables.{key}": (value, {}) for key, value in OF_ROWS.items()},
}
OF_ROWS |= {"init": "zero", "optimizer": "sgd", "lr": 0.1, "beta1": 0.5, "beta2": 0.5, "weight_decay": 0.5}
for section, values, needs in [
    (
        "engram",
        OF_ROWS | {"orders": [2], "heads": 2, "width": 3, "rows_per_token": 1, "layers": [0], "kernel": 2},
        {"engram.width": 2},
    ),
    ("engram", {"merge": False}, TEXT),
    (
        "product_keys",
        OF_ROWS | {"keys": 9, "heads": 1, "top": 2, "key_width": 4, "layers": [0]},
        {"product_keys.optimizer": "adamw"},
    ),
    ("deltanet", {"layers": [0], "heads": 1, "kernel": 2}, {}),
]:
    CHANGES |= {f"{section}.{key}": (value, ALONE | {section: {}} | needs) for key, value in values.items()}
REFUSED = {
    "train.device": {"train.device": "tpu"},
    "fork.run": {"fork": {"run": "nobody", "step": 1}},
    "fork.step": {"fork": {"run": "0", "step": 2}},
}


def refused(call):
    try:
        call()
    except api.GramgapError:
        return True
    return False


def probes_change_nothing(store, folder):
    random = torch.get_rng_state()
    api.train(small(probe__steps=[14]), "seldom")
    api.train(small(probe__per_epoch=7, probe__trace=True), "often")
    api.audit("often", ["bigram"], ["resample"])
    seldom, often = (read_checkpoint(store.named("runs", name), 14) for name in ("seldom", "often"))
    assert all(np.array_equal(seldom[key], often[key]) for key in seldom) and torch.equal(
        random, torch.get_rng_state()
    )


def every_setting_takes_effect(store, folder, keys=CHANGES):
    api.synthetic_corpus("other", replace(SOURCE, seed=1))
    outcomes = {}

    def outcome(changes):
        settings = small(**{"train.epochs": 1, "train.batch": 128} | changes)
        if settings not in outcomes:
            name = api.train(settings, str(len(outcomes)))
            run = store.named("runs", name)
            sums = [file["sha256"] for file in run["files"].values()]
            outcomes[settings] = (
                sorted(sums),
                api.sql("select sum(r) from losses", runs=[name]).item(),
                checkpoints(run),
            )
        return outcomes[settings]

    for key in keys:
        value, needs = CHANGES[key]
        assert outcome(needs) != outcome(
            needs | {"interventions" if "interventions" in key else key: value}
        ), key
    assert all(refused(lambda changes=changes: outcome(changes)) for changes in REFUSED.values())
    in_test_step = {"train.compile", "train.deterministic"}
    assert every_key() | {"corpus", "order", "seed"} == {*CHANGES, *REFUSED, *in_test_step}


def no_document_is_in_both_splits(store, folder):
    (path := folder / "twice.jsonl").write_text(
        "\n".join(json.dumps({"input_ids": row}) for row in SOURCE.generate().tolist() * 2)
    )
    corpus = api.ingest("twice", path)
    train, val = (
        {row.tobytes() for row in corpus.split(split).tokens.reshape(-1, 24)} for split in ("train", "val")
    )
    assert val and not train & val


def counts_belong_to_their_corpus(store, folder):
    other = api.synthetic_corpus("other", replace(SOURCE, seed=1))
    assert refused(lambda: api.count("small").check(other))


def provenance_travels(store, folder):
    api.train(settings := small(seed=7), "a")
    row = api.sql("from runs").row(0, named=True)
    assert (row["seed"], row["corpus_id"]) == (7, store.named("corpora", "small").id) and row["version"]
    assert api.configure("tiny", changes=dict(dotted(json.loads(row["config"])))) == settings


def gaps_are_only_at_probed_steps(store, folder):
    api.train(small(probe__trace=True), "a")
    assert set(api.sql("from gap_by_frequency")["step"]) == {7, 14}


def points_show_what_stands_behind_them(store, folder):
    api.train(small(), "a")
    about_gaps = [
        figure
        for figure in compose(store, ["a"]).figures
        if "gap" in figure.title and "Points" not in figure.title
    ]
    assert len(about_gaps) >= 3
    assert all(
        f"datum.{field}" in figure.drawn(400).to_json()
        for figure in about_gaps
        for field in ("n_val", "docs_val", "docs_train")
    )


def a_control_differs_only_in_its_memory(store, folder):
    silent = {"tables__init": "zero", "tables__lr": 0, "probe__trace": True}  # tables that add nothing
    api.train_with_control(small(**silent), "a")
    assert rows_of("a")[:2] == rows_of("a-control")[:2]
    gated = small(tables__injection="values", matrices__d=True)
    whole, control = (LanguageModel(each, 32).state_dict() for each in (gated, gated.without_memory()))
    assert all(torch.equal(weight, whole[name]) for name, weight in control.items())


def partial_is_not_finished_and_finished_stays(store, folder):
    def interrupt(*_):
        raise KeyboardInterrupt

    with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(running, "_store_occupancy", interrupt)
        api.train(small(), "a")
    assert api.runs()["state"].item() == "interrupted"
    api.train(small(), "a")
    before = rows_of("a")
    assert refused(lambda: api.train(small(seed=1), "a")) and rows_of("a") == before


def only_the_same_work_is_reused(store, folder):
    api.train(small(), "a")
    written = {path: path.stat().st_mtime_ns for path in store.root.rglob("*.*")}
    api.train(small(), "a")
    assert {path: path.stat().st_mtime_ns for path in store.root.rglob("*.*")} == written
    api.train(small(tables__lr=0.01), "b")
    assert rows_of("a") != rows_of("b")


def no_figure_depends_on_the_probe_s_size(store, folder):
    for size in 16, 64:
        api.train(small(probe__sequences=size, train__precision="float32"), f"of-{size}")
    spread = "select max(loss) - min(loss) as spread from losses group by step, split, doc, pos"
    spread += " having count(*) = 2"
    assert api.sql(f"select max(spread) < 1e-5 and count(*) > 500 from ({spread})").item()


def no_figure_depends_on_the_ranks(store, folder):
    rows = SOURCE.generate()[-30:]
    for ranks in 1, 3:
        for rank in range(ranks):
            with api.Recorder(f"of-{ranks}", "small", rank=rank, world_size=ranks) as each:
                each.probe(1, "val", rows[:, :-1], rows[:, 1:], np.sqrt(rows[:, 1:]))
    assert api.sql("select distinct * exclude (run) from gap_overall").height == 1


def no_figure_depends_on_a_query_s_words(store, folder):
    api.train_with_control(small(train__epochs=1), "a")
    query = "select avg(loss) as memorised, exists (from versus_control) from losses"
    both = api.sql(query, runs=["a"])["memorised"].item()
    assert both == pytest.approx(api.sql("select avg(loss) from losses where run = 'a'").item())


def no_verdict_rests_on_copied_text(store, folder):
    train, val = np.random.default_rng(0).integers(64, size=(2, 60, 100))
    ingest_ids(folder, "leaky", train, [*val[:30], *train[:, 10:]])
    for seed in range(3):
        api.train_with_control(
            small(corpus="leaky", probe__sequences=1000, train__epochs=6, seed=seed), f"a{seed}"
        )
    query = "select verdict from benefits union select verdict from verdicts where moment = 'last'"
    assert set(api.sql(query)["verdict"]) == {"hurts"}


def like_designs_are_seldom_told_apart(store, folder):
    assert false_share(store, 3, 3, 0.5, trials=200) < 0.1


def a_memory_that_sees_its_target_is_refused(store, folder):
    peeking = own_memory(folder, "self.table(batch.inputs.roll(-1, 1))")
    assert refused(lambda: api.train(peeking, "a")) and not store.ids("runs")


def with_other_contexts(stream, starts, length, rows, seed, sample=sampling.sample_documents):
    probe = sample(stream, starts, length, rows, seed)
    moved = replace(stream, borders=np.union1d(stream.borders, stream.borders[:-1] + 1))
    return replace(probe, stream=moved) if rows == 16 else probe


def with_controls_in_view(self, warehouse, runs=None, *options, init=Catalog.__init__):
    init(self, warehouse, runs and with_controls(warehouse, runs), *options)


def nudging(self, *arguments, probe=Measurer._probe):
    self.model.backbone.norm.bias.data += 1e-3
    return probe(self, *arguments)


def from_the_trace(definitions=database.definitions):
    return definitions() | {
        "unit_sums": "create view unit_sums as select *, loss as total, 1 as n from trace"
    }


def over_documents_alone(definitions=database.definitions):
    return definitions() | {"margin": "create macro margin(seed, documents, seeds) as 1.96 * sqrt(documents)"}


def forgetful(*arguments, facts=plan.corpus_facts):
    return facts(*arguments) | {"seed": None}


BREAKS = [
    (like_designs_are_seldom_told_apart, database, "definitions", over_documents_alone),
    (a_memory_that_sees_its_target_is_refused, checks, "first_leak", lambda *_: None),
    (no_verdict_rests_on_copied_text, Passages, "copied", lambda self, _: self.places < 0),
    (no_figure_depends_on_the_probe_s_size, sampling, "sample_documents", with_other_contexts),
    (
        no_figure_depends_on_the_ranks,
        recorder,
        "finish_without_repeats",
        lambda writer: writer.mark(state="finished"),
    ),
    (no_figure_depends_on_a_query_s_words, Catalog, "__init__", with_controls_in_view),
    (probes_change_nothing, Measurer, "_probe", nudging),
    (every_setting_takes_effect, Schedule, "lr_factor", lambda *_: 1.0),
    (
        no_document_is_in_both_splits,
        SeededSplit,
        "in_val",
        lambda _, hashes, lengths: np.arange(len(lengths)) % 7 == 0,
    ),
    (counts_belong_to_their_corpus, StoredCounts, "check", lambda self, _: self),
    (provenance_travels, plan, "corpus_facts", forgetful),
    (gaps_are_only_at_probed_steps, database, "definitions", from_the_trace),
    (points_show_what_stands_behind_them, exact, "BEHIND", ["n_train"]),
    (
        a_control_differs_only_in_its_memory,
        api.Settings,
        "without_memory",
        lambda self: replace(self.without(*self.active), seed=9),
    ),
    (partial_is_not_finished_and_finished_stays, Catalog, "state", lambda *_: "finished"),
    (partial_is_not_finished_and_finished_stays, Warehouse, "check_free", lambda *_: None),
    (
        only_the_same_work_is_reused,
        plan,
        "deciding",
        lambda settings: replace(settings, memories=USUAL_MEMORIES),
    ),
]


@pytest.mark.parametrize(
    "check", dict.fromkeys(check for check, *_ in BREAKS), ids=lambda check: check.__name__
)
def test_it_holds(store, tmp_path, check):
    check(store, tmp_path)


@pytest.mark.parametrize(("check", "owner", "name", "broken"), BREAKS, ids=[each[2] for each in BREAKS])
def test_its_check_fails_when_it_is_broken(store, tmp_path, monkeypatch, check, owner, name, broken):
    monkeypatch.setattr(owner, name, broken)
    with pytest.raises(AssertionError):
        check(store, tmp_path, *[["train.warmup"]] * (check is every_setting_takes_effect))
