"""The count baseline: its probabilities, and the run that holds them."""

import json
from collections import Counter, defaultdict

import numpy as np
import polars as pl
import pytest
from support import ROOT, ingest_ids, small

from gramgap.flows import api
from gramgap.kernels import kneser_ney
from gramgap.warehouse import baseline
from gramgap.warehouse.baseline_run import name_baseline
from gramgap.warehouse.counts import count_backward
from gramgap.warehouse.store import Warehouse

START = "start"


def zipf_documents(seed, count, vocab_size):
    """Each token depends on the two before it, so that every order has repeats."""
    rng, documents = np.random.default_rng(seed), []
    for _ in range(count):
        document = [0, 0]
        for rank in rng.zipf(2.0, rng.integers(30)):
            document.append(int(3 * document[-1] + (document[-2] % 2) + rank) % vocab_size)
        documents.append(document[2:])
    return documents


def gram_at(document, pos):
    return (START, *document[: pos + 1])[-5:]


class Twin:
    """Chen and Goodman's formulas, over dictionaries."""

    def __init__(self, grams, vocab_size, discounts=None):
        self.vocab_size, self.counts = vocab_size, [Counter() for _ in range(6)]
        for gram in grams:
            self.counts[len(gram)][gram] += 1
        for length in 5, 4, 3, 2:
            for gram in self.counts[length]:
                self.counts[length - 1][gram[1:]] += 1
        self.discounts = discounts or [self._discounts(Counter(each.values())) for each in self.counts]
        self.following = defaultdict(dict)
        for gram, count in (pair for each in self.counts for pair in each.items()):
            self.following[gram[:-1]][gram[-1]] = count

    def _discounts(self, n):
        if n[1] and n[2] and n[3]:
            found = [c - (c + 1) * n[1] / (n[1] + 2 * n[2]) * n[c + 1] / n[c] for c in (1, 2, 3)]
            if min(found) > 0:
                return [0, *found]
        return [0, 0.5, 1, 1.5]

    def chance(self, gram):
        lower = self.chance(gram[1:]) if len(gram) > 1 else 1 / self.vocab_size
        if not (following := self.following.get(gram[:-1])):
            return lower
        discounts, count = self.discounts[len(gram)], following.get(gram[-1], 0)
        freed = sum(discounts[min(each, 3)] for each in following.values())
        return (count - discounts[min(count, 3)] + freed * lower) / sum(following.values())


def baseline_losses(folder, corpus, train_share=1.0):
    rows = []
    for split, share in ("train", train_share), ("val", 1):
        doc, pos = corpus.split(split).locate(np.arange(int(share * len(corpus.split(split).tokens))))
        rows.append(pl.DataFrame({"step": 1, "split": split, "doc": doc, "pos": pos, "loss": 1.0}))
    pl.concat(rows).write_parquet(folder / "rows.parquet")
    api.import_losses(folder / "rows.parquet", corpus, "run")
    name_baseline(Warehouse(), "run")
    return api.sql("select split, doc, pos, loss from losses order by split, doc, pos", runs=["run-counts"])


@pytest.mark.parametrize(("count", "vocab_size", "stated"), [(300, 40, 40), (3, 4, 4), (100, 30, 70_000)])
def test_val_agrees_with_the_twin_and_train_with_one_that_never_saw_the_target(
    store, tmp_path, count, vocab_size, stated
):
    train, val = zipf_documents(0, count, vocab_size), zipf_documents(1, 30, vocab_size)
    corpus = ingest_ids(tmp_path, "zipf", train, val, vocab_size=stated)
    grams = [gram_at(each, pos) for each in train for pos in range(len(each))]
    rows, twin = baseline_losses(tmp_path, corpus, min(1, 60 / len(grams))), Twin(grams, stated)
    for _, doc, pos, loss in rows.filter(split="val").iter_rows():
        assert loss == pytest.approx(-np.log(twin.chance(gram_at(val[doc], pos))), rel=1e-5)
    for at, loss in enumerate(rows.filter(split="train")["loss"]):
        without = Twin(grams[:at] + grams[at + 1 :], stated, twin.discounts)
        assert loss == pytest.approx(-np.log(without.chance(grams[at])), rel=1e-5)


def test_the_probabilities_after_any_context_sum_to_one(store, tmp_path):
    train, size = zipf_documents(0, 300, 40), 43  # three tokens never occur
    counts = count_backward(store, ingest_ids(tmp_path, "zipf", train, train, vocab_size=size), 4)
    seen = [each[pos : pos + 4][::-1] for each in train[:40] for pos in range(len(each) - 4)]
    unknown, start = kneser_ney.NONE, size
    contexts = [*seen, [42, 1, 2, 3], [1, 2, 42, 3], [start] + [unknown] * 3, [1, start, unknown, unknown]]
    contexts.append([unknown] * 4)
    grams = np.array([[token, *each] for each in contexts for token in range(size)], np.int32)
    losses = kneser_ney.losses(grams, np.zeros(len(grams), bool), counts.parts(), size)
    assert np.exp(-losses).reshape(-1, size).sum(axis=1) == pytest.approx(1, abs=1e-12)


def test_it_agrees_with_kenlm(store, tmp_path):
    """tests/fixtures/make_kenlm_losses.py says how these were made."""
    made = json.loads((ROOT / "tests/fixtures/kenlm-losses.json").read_text())
    corpus = ingest_ids(tmp_path, "zipf", made["train"], made["val"], vocab_size=made["vocab_size"])
    ours = baseline_losses(tmp_path, corpus).filter(split="val")["loss"]
    assert ours.to_list() == pytest.approx(made["losses"], abs=1e-4)


def test_little_memory_gives_the_same_losses(store, tmp_path, monkeypatch):
    train, val = zipf_documents(0, 3000, 40), zipf_documents(1, 30, 40)
    whole = baseline_losses(tmp_path, ingest_ids(tmp_path, "zipf", train, val), 0.02)
    api.remove("run", "zipf")
    monkeypatch.setattr(baseline, "FEWEST_TARGETS", 500)
    monkeypatch.setattr("gramgap.flows.api.importing.analyse_run", lambda *_: None)
    ingest_ids(tmp_path, "zipf", train, val)
    api.import_losses(tmp_path / "rows.parquet", "zipf", "run")
    api.reanalyze("run", memory="1MB")
    (counts,) = [each for each in store.all("counts") if each["backward"]]
    assert len(counts["partitions"]) > 8
    query = "select split, doc, pos, loss from losses order by split, doc, pos"
    assert api.sql(query, runs=["run-counts"]).equals(whole)


def test_runs_on_one_probe_share_a_baseline_that_goes_with_the_last_of_them(store):
    api.train_with_control(small(), "a")
    api.train_with_control(small(seed=1, tables__rows=64), "b")
    api.train_with_control(small(probe__sequences=8), "c")
    ids = dict(api.sql("select run, id from runs where study = 'counts'").iter_rows())
    assert ids.keys() == {"a-counts", "b-counts", "c-counts"}
    assert ids["a-counts"] == ids["b-counts"] != ids["c-counts"]
    assert api.headline("a-counts")["n_val"].equals(api.headline("a")["n_val"])
    assert "counts alone reach" in api.report("a").read_text() and api.report("a-counts").exists()
    api.report("a", keep_leaked=True)
    api.remove("a", "c", "c-control")
    assert not list(store.root.glob("reports/*"))
    assert set(api.runs()["run"]) == {"a-control", "b", "b-control", "b-counts"}
    assert len(api.compare("b", "counts")) == 1 and api.verify() == []
    api.remove("a-control", "b", "b-control", "small")
    assert not list(store.root.glob("*/*/manifest.json"))


def test_a_users_run_keeps_the_name_that_a_baseline_would_take(store):
    api.train(small(seed=1), "a-counts")
    theirs = store.record("runs", "a-counts")["id"]
    api.train_with_control(small(), "a")
    assert len(api.compare("a", "counts")) == 1
    api.remove("a")
    assert store.record("runs", "a-counts")["id"] == theirs


def test_the_baseline_of_blocks_counts_just_the_blocks(store):
    api.train(small(data__layout="blocks", blocks__count=400, probe__sequences=200), "a")
    name_baseline(store, "a")
    rows = api.sql("select split, context, target, loss from losses order by split, idx", runs=["a-counts"])
    blocks = [[*context, target] for _, context, target, _ in rows.filter(split="train").rows()]
    twin = Twin([gram_at(block, pos) for block in blocks for pos in range(4)], 32)
    assert len(blocks) == 400
    for _, context, target, loss in rows.filter(split="val").iter_rows():
        assert loss == pytest.approx(-np.log(twin.chance((START, *context, target))), rel=1e-5)


def test_the_mixture_is_fitted_on_one_half_and_scored_on_the_other(store):
    api.train_with_control(small(train__epochs=12), "a")
    rows = api.sql("from beside_counts where run = 'a' qualify step = max(step) over ()")
    half = api.sql("select unit, mix32(unit) % 2 as half from losses").unique()
    halves = rows.join(half, "unit").partition_by("half")
    weights = np.linspace(0, 1, 1001)[:, None]

    def mixed(rows, weight):
        control, counts = np.exp(-rows["control_loss", "counts_loss"].to_numpy().astype(float)).T
        return -np.log((1 - weight) * control + weight * counts)

    for fitted, scored in halves, halves[::-1]:
        (weight,) = set(scored["weight"])
        assert weight == pytest.approx(weights[mixed(fitted, weights).mean(axis=1).argmin(), 0], abs=0.01)
        assert scored["other_loss"].to_numpy() == pytest.approx(mixed(scored, weight), rel=1e-5)
    last = api.sql("from versus_counts where run = 'a'").row(-1, named=True)
    assert last["val_delta"] == pytest.approx((rows["loss"] - rows["other_loss"]).mean(), abs=1e-5)
    assert last["mixture_loss"] < last["control_loss"]


def test_further_probes_replace_the_baseline_and_count_each_target_once(store, tmp_path):
    for step, docs in (1, [0, 1]), (2, [1, 2]):
        rows = pl.DataFrame({"doc": docs}).join(pl.DataFrame({"pos": range(24)}), how="cross")
        rows.with_columns(step=step, split=pl.lit("val"), loss=1.0).write_parquet(tmp_path / "rows.parquet")
        api.import_losses(tmp_path / "rows.parquet", "small", "run")
        if step == 1:
            name_baseline(store, "run")
    assert api.sql("select count(*) from losses", runs=["run-counts"]).item() == 3 * 24
    assert api.sql("select n_val from versus_baseline")["n_val"].to_list() == [48, 48]
    assert len(store.ids("runs")) == 2 and api.verify() == []
