"""The Recorder in other people's loops."""

import subprocess
import sys

import numpy as np
import pytest
import torch
from support import ROOT, ingest_ids

from gramgap.flows import api
from gramgap.warehouse import runs

ROW = torch.tensor([[1, 2, 3, 9, 1, 2, 3, 4]])  # two documents, packed around the separator 9
INPUTS, TARGETS, LOSSES = ROW[:, :-1], ROW[:, 1:], torch.arange(7.0)[None]
LOOP = """
import os, numpy as np
from gramgap.flows import api
from gramgap.warehouse import runs
runs.FLUSH_SECONDS = (0, 0) if {kill} else (100, 100)
recorder, row = api.Recorder("a", "hand", order=2), np.array([[1, 2, 3, 4]])
for step in range(1, 5):
    recorder.record(step, row[:, :-1], row[:, 1:], np.ones((1, 3)))
    recorder._await_publishing()
os.kill(os.getpid(), 9) if {kill} else 1 / 0
"""


@pytest.fixture(autouse=True)
def hand(store, tmp_path):
    ingest_ids(tmp_path, "hand", [[1, 2, 3, 4], [1, 2, 4]], [[1, 2, 3]])


def recorder(name="a", **options):
    return api.Recorder(name, "hand", order=2, separator=9, **options)


def test_packed_rows_get_their_r_and_only_probes_make_gaps():
    random = torch.get_rng_state(), np.random.get_state()[1].copy()
    with recorder() as each:
        losses = LOSSES.clone()
        each.record(1, INPUTS, TARGETS, losses.bfloat16().flatten())
        each.record(2, INPUTS, TARGETS.where(TARGETS != 4, -100), losses)
        losses += 1  # the loop's own to reuse
        each.probe(2, "train", INPUTS, TARGETS, LOSSES)
        each.probe(2, "val", INPUTS, TARGETS, losses)
    assert torch.equal(random[0], torch.get_rng_state()) and (random[1] == np.random.get_state()[1]).all()
    assert api.sql(
        "select target, context, r, visible, loss from trace where step = 1 order by idx"
    ).rows() == [
        (2, None, None, 1, 0),
        (3, [1, 2], 2, 2, 1),
        (9, None, None, 3, 2),
        (1, None, None, 0, 3),
        (2, None, None, 1, 4),
        (3, [1, 2], 2, 2, 5),
        (4, [2, 3], 1, 3, 6),
    ]
    # Val's second document is a copy of train's first.
    assert api.sql("select step, train_loss, val_loss from steps").rows() == [(1, 3, None), (2, 2.5, 2)]
    assert api.sql("select distinct step, gap from gap_by_frequency", keep_leaked=True).rows() == [(2, 1)]
    assert "unit is the sequence" in api.report("a").read_text() and api.verify() == []
    with pytest.raises(api.GramgapError, match="is finished"):
        recorder(resume=True)


def test_document_numbers_cut_contexts_and_are_the_unit():
    with recorder() as each:
        each.probe(0, "val", [[1, 2, 1, 2]], [[2, 1, 2, 3]], np.ones(4), docs=[[5, 6, 6, 6]])
    assert api.sql("select doc, unit, r from losses order by idx").rows() == [
        (5, 5, None),
        (6, 6, None),
        (6, 6, None),
        (6, 6, 2),
    ]


def test_ranks_write_their_own_files_and_the_last_to_close_finishes():
    ranks = [recorder(rank=rank, world_size=2) for rank in range(2)]
    for rank, each in enumerate(ranks):
        each.record(1, INPUTS, TARGETS, LOSSES + rank)
        each.probe(1, "val", INPUTS, TARGETS, LOSSES)
        assert api.runs()["state"].item() == "running"
        each.close()
    assert api.runs()["state"].item() == "finished"
    probed = api.sql("select n_val, docs_val from gap_overall", keep_leaked=True)
    assert probed.rows() == [(7, 1)]  # one sequence, twice
    assert api.sql("select train_loss from steps").item() == 3.5


@pytest.mark.parametrize(("kill", "kept"), [(False, 4), (True, 3)])
def test_a_crash_keeps_the_rows_and_a_resumed_loop_doubles_none(kill, kept):
    done = subprocess.run([sys.executable, "-c", LOOP.format(kill=kill)], capture_output=True, text=True)
    assert done.returncode and api.runs()["state", "steps"].row(0) == ("interrupted", kept), done.stderr
    with pytest.raises(api.GramgapError, match="resume=True"):
        api.Recorder("a", "hand", order=2)
    with api.Recorder("a", "hand", order=2, resume=True) as each:
        each.record(3, [[1, 2]], [[2, 3]], np.full(2, 7.0))
    assert api.sql("select step, count(*), avg(loss) from trace group by step order by step").rows() == [
        (1, 3, 1),
        (2, 3, 1),
        (3, 2, 7),
    ]
    assert api.verify() == []


@pytest.mark.parametrize(
    ("arrays", "cause"),
    [
        ((INPUTS, TARGETS, LOSSES.mean()), "unreduced"),
        ((INPUTS, INPUTS, LOSSES), "unshifted labels"),
        ((INPUTS + 50, TARGETS + 50, LOSSES), "no token of hand"),
    ],
)
def test_a_wrong_call_fails_at_once_and_can_be_put_right(arrays, cause):
    with pytest.raises(api.GramgapError, match=cause), recorder() as each:
        each.record(1, *arrays)
    with recorder() as each:
        each.record(1, INPUTS, TARGETS, LOSSES)
    assert api.runs()["state"].item() == "finished"


def test_a_loss_that_goes_nan_fails_the_run(monkeypatch):
    monkeypatch.setattr(runs, "FLUSH_SECONDS", (0, 0))
    with pytest.raises(api.GramgapError, match="not a number"), recorder() as each:
        for step in range(1, 4):
            each.probe(step, "val", INPUTS, TARGETS, LOSSES / (3 - step))
    assert api.runs()["state"].item() == "failed" and api.sql("from losses").is_empty()
    recorder(resume=True).close()
    assert set(api.sql("from losses")["step"]) == {1, 2}


def test_train_rows_from_other_text_are_refused():
    rows = np.random.default_rng(0).integers(0, 5, (4, 30))
    with pytest.raises(api.GramgapError, match="not train rows"), recorder() as each:
        each.record(1, rows[:, :-1], rows[:, 1:], np.ones((4, 29)))


@pytest.mark.parametrize(
    ("example", "printed"), [(["own_loop.py", "9"], "own-loop.html"), (["ask_sql.py"], "val_delta")]
)
def test_the_examples_run(example, printed):
    assert printed in subprocess.check_output([sys.executable, *example], cwd=ROOT / "examples", text=True)
