"""Windows, blocks and samples: each target once, and with the right identity."""

from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import plan_of, small

from gramgap.flows import api
from gramgap.models.sampling import sample_spans
from gramgap.models.schedule import Schedule
from gramgap.models.sequences import BlockRows, SlidingRows, TokenStream, Windows

LENGTHS = st.lists(st.integers(0, 30), min_size=1, max_size=8).filter(sum)


def numbered(lengths):
    return TokenStream(np.arange(sum(lengths)), np.cumsum([0, *lengths]), 999)


@given(LENGTHS, st.integers(2, 12), st.integers(1, 5))
def test_an_epoch_holds_every_target_once(lengths, length, batch):
    windows = Windows.whole(numbered(lengths), length)
    schedule = Schedule(small(train__batch=batch), len(windows))
    steps = range(schedule.steps_per_epoch + 1, 2 * schedule.steps_per_epoch + 1)
    targets = np.concatenate([windows.targets(schedule.rows(step)).target for step in steps])
    assert sorted(targets) == list(range(sum(lengths))) and schedule.passes(steps[-1]) == 2


@given(LENGTHS, st.integers(2, 12), st.booleans())
def test_overlapping_windows_score_each_target_once(lengths, length, has_start):
    stream = numbered(lengths)
    rows = SlidingRows(stream, length, np.stack([stream.borders[:-1], stream.borders[1:]], 1), has_start)
    expected = [place for place in stream.tokens if has_start or stream.depth(place)]
    if expected:
        targets = rows.targets(np.arange(len(rows)))
        assert sorted(targets.place) == expected
        assert (targets.visible >= np.minimum(targets.depth, length // 2)).all()


def test_a_row_of_2048_holds_409_blocks():
    rows = BlockRows(numbered([5000]), 2048, 3, np.arange(3, 1000), score_all=True)
    cells = rows.cells(np.arange(1))
    assert cells.target[0, :10].tolist() == [0, 1, 2, 3, 999, 1, 2, 3, 4, 999]
    assert (cells.idx >= 0).sum() == 409 * 5 and (cells.idx[0, -3:] == -1).all()


def test_a_thinned_probe_takes_every_place_equally_often():
    taken = np.zeros(40)
    for seed in range(2000):
        for first, end in sample_spans(np.array([0, 20, 40]), 10, 2, [seed]):
            taken[first:end] += 1
    assert abs(taken / 2000 - 0.25).max() < 0.04


@pytest.mark.parametrize("changes", [{}, {"order": 2, "data__layout": "blocks", "blocks__count": 900}])
def test_stored_rows_match_the_corpus(store, changes):
    settings = small(probe__trace=True, **changes)
    api.train(settings, "a")
    corpus, n = plan_of(store, settings).corpus, settings.order
    documents = {split: corpus.split(split).tokens.reshape(-1, 24).tolist() for split in ("train", "val")}
    counts = Counter(tuple(each[pos - n : pos]) for each in documents["train"] for pos in range(n, 24))
    rows = api.sql("from losses union all from trace where step = 2 and r is not null")
    for split, doc, pos, context, target, r in rows["split", "doc", "pos", "context", "target", "r"].rows():
        text = documents[split][doc]
        assert target == text[pos]
        assert (context, r) == ((text[pos - n : pos], counts[tuple(context)]) if pos >= n else (None, None))
    if changes:
        blocks = plan_of(store, settings).data.dataset.training
        seen = Counter(tuple(corpus.train.tokens[place - n : place]) for place in blocks.occurrences)
        assert all(times == seen[tuple(context)] for context, times in rows["context", "seen"].rows())


def test_flattening_evens_out_frequencies_and_keeps_r(store):
    for name, alpha in ("plain", 0), ("flat", 1):
        api.train(small(order=2, data__layout="blocks", blocks__count=900, blocks__flatten=alpha), name)
    mean_r = dict(api.sql("select run, avg(r) from losses where split = 'train' group by run").rows())
    assert mean_r["flat"] < mean_r["plain"] / 2


def test_resampled_val_is_labelled(store):
    api.train(small(data__layout="blocks", blocks__val="resampled", blocks__count=900), "a")
    assert api.sql("select min(r) from losses where split = 'val'").item() == 1
    assert "resampling of the train occurrences" in api.report("a").read_text()


def test_the_trace_is_the_online_loss_within_a_thousandth(store):
    api.train(small(probe__trace=True, probe__trace_batches=2, train__precision="float32"), "a")
    exact = (
        "select max(abs(t.loss - l.loss)), count(*) from trace t join losses l using (step, split, doc, pos)"
    )
    error, targets = api.sql(f"{exact} where split = 'val'").row(0)
    assert 0 < error < 0.001 and targets > 1000
    means = (
        "select max(abs(train_loss - mean)) from steps join (select step, avg(loss) mean from trace where "
        "split = 'train' group by step) using (step)"
    )
    assert api.sql(means).item() < 1e-4
    assert api.sql("select count(*) from trace where split = 'train'").item() == 2 * 270 * 24
