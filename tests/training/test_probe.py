"""A probe scores text as training sees it, so its size changes nothing but the sampling error."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import small

from gramgap.flows import api
from gramgap.models.sampling import MOST_WINDOWS, sample_documents, sample_spans
from gramgap.models.sequences import SlidingRows, TokenStream, Windows

LENGTHS = st.lists(st.integers(0, 40), min_size=1, max_size=12).filter(sum)


def numbered(lengths):
    return TokenStream(np.arange(sum(lengths)), np.cumsum([0, *lengths]), 999)


def layout(sequences):
    """By place: everything that a target's row shows the model up to it."""
    cells = sequences.cells(np.arange(len(sequences)))
    return {
        cells.place[row, column]: (cells.place[row, : column + 1].tolist(), cells.visible[row, column])
        for row, column in np.argwhere(cells.idx >= 0)
    }


@given(LENGTHS, st.integers(2, 12), st.integers(1, 60), st.sampled_from([Windows, SlidingRows]))
def test_a_target_is_laid_out_alike_in_any_sample(lengths, length, budget, kind):
    stream = numbered(lengths)
    everything, spans = (sample_spans(stream.borders, each, 2, [0]) for each in (1 << 40, budget))
    sampled = layout(kind(stream, length, spans))
    assert sorted(sampled) == [place for first, end in spans for place in range(first, end)]
    assert sampled.items() <= layout(kind(stream, length, everything)).items()
    if kind is Windows:
        probe, rows = Windows(stream, length, spans), np.arange(len(Windows(stream, length, spans)))
        idx = probe.cells(rows).idx
        assert sampled.items() <= layout(Windows.whole(stream, length)).items()
        assert idx[idx >= 0].tolist() == list(range(probe.count(rows))) and (idx >= 0).any(axis=1).all()


def test_short_documents_do_not_make_a_probe_dear():
    stream = numbered([5] * 100_000)
    assert 64 <= len(sample_documents(stream, stream.borders, 128, 64, [0])) <= MOST_WINDOWS * 64


def test_a_replayed_backbone_has_one_gap_at_three_probe_sizes_and_it_is_training_s(store):
    api.synthetic_corpus("noise", api.MarkovSource(64, 2, 32, zipf=0, documents=320, length=11))
    replayed = {"corpus": "noise", "tables__orders": [], "tables__rows": 1 << 14, "model__width": 64}
    replayed |= {"train__batch": 198, "train__epochs": 150, "train__lr": 0.01, "train__precision": "float32"}
    gaps = []
    for size in 32, 100, 1000:
        settings = small(**replayed, probe__sequences=size, probe__steps=[149], probe__trace=size == 1000)
        name = api.train(settings, f"probe-{size}")
        gaps.append(api.sql("from gap_overall where step = 149", runs=[name]).row(0, named=True))
    *samples, whole = gaps
    assert whole["gap"] > 3 and samples[0]["n_train"] < samples[1]["n_train"] < whole["n_train"]
    assert all(each["gap_low"] < whole["gap"] < each["gap_high"] for each in samples)
    assert all(each["gap"] == pytest.approx(whole["gap"], rel=0.05) for each in samples)

    # One step is an epoch, so step 150 trains on every target with the weights that step 149 left.
    error, targets = api.sql(
        "select max(abs(probed.loss - online.loss)), count(*) from losses as probed "
        "join (from trace where run = 'probe-1000' and step = 150) as online using (split, doc, pos) "
        "where split = 'train' and probed.step = 149"
    ).row(0)
    assert error < 0.002 and targets == sum(each["n_train"] for each in gaps)


def test_val_loss_is_the_probe_s_in_every_view(store):
    api.train(small(order=2, data__layout="blocks", blocks__count=900, probe__trace=True), "a")
    steps, probes = api.sql("from steps"), api.sql("select step, val_loss from gap_overall")
    assert steps.drop_nulls("val_loss")["step", "val_loss"].equals(probes)
    traced = api.sql("select avg(loss) from trace where split = 'val' group by step order by step")
    np.testing.assert_allclose(steps["traced_val_loss"], traced.to_series(), atol=1e-3)
    assert abs(steps["traced_val_loss"][-1] - steps["val_loss"][-1]) > 0.01


def test_resampled_val_counts_itself_as_train_does(store):
    api.train(small(data__layout="blocks", blocks__val="resampled", blocks__count=900), "a")
    query = "select split, min(r), sum(r - {}) from {} group by split order by split"
    lowered = api.sql(query.format(1, "losses")).rows()
    assert api.sql(query.format(0, "aligned_losses")).rows() == [(split, 0, r) for split, _, r in lowered]


def test_the_built_in_corpus_is_split_by_module(store):
    corpus = api.builtin_corpus(256, documents=200)
    train, val = (set(corpus.split(split).documents["source"].to_pylist()) for split in ("train", "val"))
    assert len(val) >= 10 and not train & val


def test_a_token_budget_is_said_first_and_beside_the_finding(store, capsys):
    from gramgap.flows import progress
    from gramgap.queries.report.compose import compose

    settings, said = small(data__tokens=3000), "3,000 of the corpus's 6,480 train tokens"
    estimate = api.dry_run(settings)
    assert (estimate.tokens, estimate.tokens_available) == (3000, 6480)
    with progress.shown():
        api.train_with_control(settings, "a")
    assert said in capsys.readouterr().err.splitlines()[0]
    assert said in " ".join([*(page := compose(store, ["a"])).findings, *page.remarks])
