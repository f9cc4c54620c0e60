"""Rows from a loop give the right figure however they are batched, or are refused."""

import numpy as np
import pytest
from support import ingest_ids

from gramgap.flows import api
from gramgap.flows.api import recorder as recorder_module
from gramgap.queries.report.compose import compose

PAD = 0
NOISE = np.random.default_rng(0).random((60, 1)) + np.random.default_rng(1).random((60, 39)) / 5
FIGURES = "select * exclude (run) from gap_intervals"


@pytest.fixture
def rows(store):
    """By split: 60 whole documents. The vocabulary is so small that nearly every val trigram is in train."""
    corpus = api.synthetic_corpus("text", api.MarkovSource(6, 1, 6, zipf=0, documents=600, length=40))
    return {split: corpus.split(split).tokens.reshape(-1, 40)[:60].astype(int) for split in ("train", "val")}


def probe(recorder, split, tokens, losses, targets=None, step=1, batch=20):
    targets = tokens[:, 1:] if targets is None else targets
    for first in range(0, len(tokens), batch):
        part = slice(first, first + batch)
        recorder.probe(step, split, tokens[part, :-1], targets[part], losses[part])


def record(name, rows, shares=(slice(None),), shift=0.0, batch=20, **options):
    """Each share of the rows is one rank's."""
    for rank, share in enumerate(shares):
        with api.Recorder(name, "text", rank=rank, world_size=len(shares), **options) as recorder:
            for step in 1, 2:
                for split, level in ("train", 1), ("val", 4 + shift):
                    probe(recorder, split, rows[split][share], NOISE[share] + level, step=step, batch=batch)


def test_no_figure_depends_on_the_ranks_or_the_batches(rows, monkeypatch):
    record("one", rows)
    record("same", rows, [slice(None)] * 8, control="one")
    record("dealt", rows, [slice(rank, None, 3) for rank in range(3)], batch=7, control="one")
    record("overlapping", rows, [slice(0, 40), slice(25, 60), np.array([3, 3, 59])], control="one")
    monkeypatch.setattr(recorder_module, "MOST_WAITING", 200)
    record("in-parts", rows, batch=5, control="one")
    for name in "same", "dealt", "overlapping", "in-parts":
        for query in FIGURES, "select step, val_loss from steps":
            assert api.sql(query, runs=[name]).equals(api.sql(query, runs=["one"])), name
        paired = api.sql("select n_val, val_delta from versus_control where bin = 'all'", runs=[name])
        assert paired.rows() == [(60 * 39, 0)] * 2
    assert api.verify() == []


@pytest.mark.parametrize("split", ["train", "val"])
def test_a_later_batch_from_the_other_split_is_refused(rows, split):
    other = "val" if split == "train" else "train"
    with (
        pytest.raises(api.GramgapError, match=f"Step 2: These are not {split} rows"),
        api.Recorder("a", "text") as each,
    ):
        probe(each, split, rows[split], NOISE)
        probe(each, split, np.concatenate([rows[split][:40], rows[other][:20]]), NOISE, step=2)
    assert api.runs()["state"].item() == "failed"


def test_a_later_online_batch_of_other_text_is_refused_and_the_steps_before_are_kept(store):
    tokens = api.synthetic_corpus("wide", api.MarkovSource(200, 2, 2)).train.tokens
    good, bad = tokens[:4000].reshape(8, 500), np.random.default_rng(0).integers(0, 200, (8, 500))
    with (
        pytest.raises(api.GramgapError, match="Step 3: These are not train"),
        api.Recorder("a", "wide") as each,
    ):
        for step, batch in enumerate([good, good, bad, good], 1):
            each.record(step, batch[:, :-1], batch[:, 1:], np.ones((8, 499)))
    assert api.sql("select step from steps")["step"].to_list() == [1, 2]


def test_a_train_target_past_a_border_that_nobody_named_has_no_context(store):
    tokens = api.synthetic_corpus("wide", api.MarkovSource(200, 2, 2, length=50)).train.tokens
    packed = tokens[:4000].reshape(20, 200)
    with api.Recorder("a", "wide") as each:
        probe(each, "train", packed, np.ones((20, 199)))
    least, without = api.sql("select min(r), count(*) - count(r) from losses").row(0)
    assert least == 1 and 20 * 2 + 150 < without <= 20 * (2 + 3 * 3)


def test_log_probabilities_are_refused(rows, tmp_path):
    with pytest.raises(api.GramgapError, match="change the sign"), api.Recorder("a", "text") as each:
        probe(each, "val", rows["val"], NOISE)
        probe(each, "val", rows["val"], -NOISE, step=2)
    np.savez(tmp_path / "p.npz", inputs=rows["val"][:, :-1], targets=rows["val"][:, 1:], token_losses=-NOISE)
    with pytest.raises(api.GramgapError, match="change the sign"):
        api.import_losses(tmp_path / "p.npz", "text", "b", step=1, split="val")


def filled_out(tokens, side, id):
    """Rows cut to between 12 and 39 tokens, then padded; and which cells are text."""
    lengths = 12 + np.arange(len(tokens)) % 28
    real = np.arange(40) < lengths[:, None] if side == "right" else np.arange(40) >= 40 - lengths[:, None]
    return np.where(real, tokens, id), real


@pytest.mark.parametrize("side", ["left", "right"])
@pytest.mark.parametrize("split", ["train", "val"])
@pytest.mark.parametrize("batch", [1, 20])
def test_scored_padding_is_refused(rows, side, split, batch):
    tokens, _ = filled_out(rows[split], side, PAD)
    with pytest.raises(api.GramgapError, match="filled out with the id 0"), api.Recorder("a", "text") as each:
        probe(each, split, rows[split], NOISE)
        probe(each, split, tokens, NOISE, step=2, batch=batch)


@pytest.mark.parametrize("side", ["left", "right"])
@pytest.mark.parametrize("marked_by", ["targets", "padding", "separator"])
def test_marked_padding_is_neither_target_nor_context(rows, side, marked_by):
    tokens, real = filled_out(rows["val"], side, 6)
    with api.Recorder("bare", "text") as each:
        for row, cells, losses in zip(tokens, real, NOISE, strict=True):
            probe(each, "val", row[cells][None], losses[cells[:-1] & cells[1:]][None])
    targets = np.where(real[:, 1:], tokens[:, 1:], -100) if marked_by == "targets" else None
    with api.Recorder("padded", "text", **({} if marked_by == "targets" else {marked_by: 6})) as each:
        probe(each, "val", tokens, NOISE, targets)
    query = "select context, target, r, loss from losses where r is not null order by idx"
    assert api.sql(query, runs=["padded"]).equals(api.sql(query, runs=["bare"]))
    more = api.sql("select count(*) from losses group by run order by run").to_series().diff()[1]
    assert 0 < more <= 60 if marked_by == "separator" else more == 0  # a separator also starts and ends text


def test_text_that_ends_in_runs_of_one_token_is_not_padding(store, tmp_path):
    rng = np.random.default_rng(0)
    documents = [[*rng.integers(1, 9, 20), *[0] * 12, *rng.integers(1, 9, 5)] for _ in range(10)]
    ingest_ids(tmp_path, "ruled", documents[:5], documents[5:])
    with api.Recorder("a", "ruled") as each:
        probe(each, "val", np.array(documents[5:])[:, :32], np.ones((5, 31)))
    assert api.sql("select count(*) from losses").item() == 5 * 31


@pytest.mark.parametrize(
    ("theirs", "opening", "ending"),
    [
        ({"memory": None}, "One seed", "The control differs in memory."),
        ({"memory": "baseline"}, "One seed", "The control differs in memory."),
        ({"memory": False, "width": 32}, "There is no verdict", "also differ in width."),
        ({"memory": False, "dropout": 0}, "There is no verdict", "also differ in dropout."),
        ({"model": "small"}, "There is no verdict", "also differ in model."),
        ({"model": "baseline"}, "One seed", "The control differs in model."),
        ({"memory": False, "slots": 0}, "One seed", "The control differs in memory, slots."),
        ({"memory": False, "seed": 0}, "One seed", "The control differs in memory."),
    ],
)
def test_a_verdict_names_how_the_control_differs(rows, store, theirs, opening, ending):
    config = {"memory": "ngram", "width": 64, "seed": 1, "dropout": 0.1, "model": "large", "slots": 8}
    record("a", rows, config=config | {"logging_dir": "9:00"}, control="b", memory_keys=["slots"])
    record("b", rows, shift=0.5, config=config | theirs | {"logging_dir": "9:30"})
    page = compose(store, ["a"])
    assert page.findings[0].startswith(opening) and ending in " ".join(page.findings + page.remarks)


def test_a_run_is_not_its_own_control(rows):
    with pytest.raises(api.GramgapError, match="cannot be its own control"):
        api.Recorder("a", "text", control="a")


@pytest.mark.parametrize("stated", [True, False])
def test_seeds_of_one_design_are_pooled_and_no_others(rows, stated):
    for seed in np.arange(3):
        for name, shift in ("memory", 0.1 * seed), ("plain", 1.0):
            config = {"seed": seed, "out_dir": f"out/s{seed}"} | ({"arm": name} if stated else {})
            control = f"plain-{seed}" if name == "memory" else None
            record(f"{name}-{seed}", rows, shift=shift, config=config, control=control)
    record("other-0", rows, config={"seed": 0} | ({"arm": "memory"} if stated else {}), control="plain-0")
    pooled = api.sql("select first_run, seeds, round(val_delta, 4) from outcomes_over_seeds")
    assert pooled.rows() == [("memory-0", 3, -0.9), ("other-0", 1, -1), ("plain-0", 3, None)]


def test_overlapping_windows_make_no_interval_narrower_than_the_text_allows(store):
    rng = np.random.default_rng(0)
    val = api.synthetic_corpus("long", api.MarkovSource(50, 1, 20, documents=20, length=4000)).val.tokens
    loss_at, cells = rng.uniform(1, 5, len(val)), rng.integers(0, len(val) - 33, (4000, 1)) + np.arange(33)
    with api.Recorder("a", "long") as each:
        probe(each, "val", val[cells], loss_at[cells[:, 1:]], batch=500)
    width = api.sql("select val_high - val_low from gap_overall").item()
    assert width == pytest.approx(2 * 1.96 * loss_at.std() / len(val) ** 0.5, rel=0.25)


def test_short_rows_that_end_in_a_run_of_the_text_s_own_are_not_padding(store, tmp_path):
    rng = np.random.default_rng(0)
    documents = [[*rng.integers(1, 9, 2), *[0] * 7, *rng.integers(1, 9, 20)] for _ in range(10)]
    ingest_ids(tmp_path, "indented", documents[:5], documents[5:])
    with api.Recorder("a", "indented") as each:
        probe(each, "val", np.array(documents[5:])[:, :9], np.ones((5, 8)))
    assert api.sql("select count(*) from losses").item() == 5 * 8
