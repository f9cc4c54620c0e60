"""A Recorder's rows are written often, and published in larger batches."""

import subprocess
import sys

import numpy as np
import pytest

from gramgap.flows import api
from gramgap.flows.api import recorder as recorder_module
from gramgap.warehouse import frequencies
from gramgap.warehouse.counts import StoredCounts

TRACE = "select step, context, target, r, r_target, loss from trace order by all"
ENDING = """
import os, time, numpy as np
from gramgap.flows import api
from gramgap.flows.api import recorder as recorder_module
from gramgap.warehouse.foreign.recording import Recording

def late(self, parts, publish=Recording.publish):
    time.sleep(1)
    publish(self, parts)

Recording.publish, recorder_module.MOST_WAITING, recorder_module.MOST_UNPUBLISHED = late, 1, {unpublished}
recorder = api.Recorder("a", "wide")
for step, rows in enumerate(recorder._recording._corpus.train.tokens[:1200].reshape(3, 4, 100), 1):
    recorder.record(step, rows[:, :-1], rows[:, 1:], np.ones((4, 99)))
{ending}
"""


@pytest.fixture
def batches(store, monkeypatch):
    monkeypatch.setattr("gramgap.warehouse.runs.FLUSH_SECONDS", (600, 600))  # however slow the machine is
    corpus = api.synthetic_corpus("wide", api.MarkovSource(200, 2, 2))
    return corpus.train.tokens[: 24 * 400].reshape(24, 4, 100).copy()


@pytest.fixture
def in_parts(monkeypatch):
    """Each step is written alone, and about eight are published together."""
    monkeypatch.setattr(recorder_module, "MOST_WAITING", 300)
    monkeypatch.setattr(recorder_module, "MOST_UNPUBLISHED", 3000)


def feed(recorder, batches):
    for step, rows in enumerate(batches, 1):
        recorder.record(step, rows[:, :-1], rows[:, 1:], np.sqrt(rows[:, 1:]))


def record(name, batches, **options):
    with api.Recorder(name, "wide", **options) as recorder:
        feed(recorder, batches)
    return api.sql(TRACE, runs=[name])


@pytest.mark.parametrize("looked_up_together", [1, 1000, 1 << 24])
def test_the_trace_is_the_same_however_it_is_written(batches, request, monkeypatch, looked_up_together):
    whole = record("whole", batches)
    request.getfixturevalue("in_parts")
    monkeypatch.setattr(frequencies, "LOOKED_UP_TOGETHER", looked_up_together)
    assert record("parts", batches).equals(whole) and len(whole) == 24 * 4 * 99
    assert whole["r"].n_unique() > 3 and api.verify() == []


def test_many_writes_share_one_reading_of_the_counts(batches, in_parts, store, monkeypatch):
    readings, r_of = [], StoredCounts.r_of
    monkeypatch.setattr(StoredCounts, "r_of", lambda *given: (readings.append(1), r_of(*given))[1])
    record("a", batches)
    run = store.named("runs", "a")
    assert sum(file["table"] == "trace" for file in run["files"].values()) == 24
    assert len(readings) <= 1 + 3 * 4  # the first call's check; then that, r and r_target for each batch
    assert "awaits" not in run.manifest


def test_frequent_probes_share_a_file(batches, store):
    with api.Recorder("a", "wide") as recorder:
        for step in range(20):
            recorder.probe(step, "train", batches[0, :, :-1], batches[0, :, 1:], np.ones((4, 99)))
    assert [file["table"] for file in store.named("runs", "a")["files"].values()] == ["scores"]
    assert api.sql("select count(distinct step) from losses").item() == 20


@pytest.mark.parametrize("step", [2, 13, 24])
@pytest.mark.parametrize("fault", ["other text", "no token"])
def test_just_the_steps_before_a_fault_are_kept(batches, in_parts, step, fault):
    expected = record("whole", batches[: step - 1])
    batches[step - 1] = np.random.default_rng(0).integers(0, 200, (4, 100)) + 200 * (fault == "no token")
    with pytest.raises(api.GramgapError, match=f"Step {step}: "):
        record("a", batches)
    assert record("a", [], resume=True).equals(expected) and api.verify() == []


def test_an_exit_keeps_the_rows_that_are_being_published(batches):
    program = ENDING.format(unpublished=1, ending="1 / 0")
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert api.runs()["state", "steps"].row(0) == ("interrupted", 3), done.stderr
    assert len(api.sql(TRACE)) == 3 * 4 * 99


def test_a_kill_before_publishing_leaves_nothing_for_good(batches, store):
    ending = "recorder._written[-1].result(); os.kill(os.getpid(), 9)"
    subprocess.run([sys.executable, "-c", ENDING.format(unpublished=1 << 20, ending=ending)])
    folder = store.named("runs", "a").folder
    assert len(list(folder.glob("trace-*"))) == 2 and api.sql(TRACE).is_empty() and api.verify() == []
    record("a", [], resume=True)
    assert not list(folder.glob("trace-*")) and len(store.ids("samples")) == 2
    api.remove("a")
    assert store.ids("samples") == []


def test_removing_a_run_of_the_same_rows_takes_none_that_await_publishing(batches, in_parts):
    expected = record("old", batches[:4])
    with api.Recorder("new", "wide") as recorder:
        feed(recorder, batches[:4])
        recorder._written[-1].result()
        api.remove("old")
    assert api.sql(TRACE).equals(expected) and api.verify() == []
