"""Settings, interventions, forks and refusals."""

import threading

import numpy as np
import pytest
from support import ingest_ids, plan_of, rows_of, small

from gramgap.flows import api
from gramgap.flows.studies.training import running
from gramgap.flows.studies.training.data import RunData
from gramgap.warehouse.runs import read_checkpoint


def weights(store, run, step, part):
    arrays = read_checkpoint(store.named("runs", run), step)
    return np.concatenate(
        [each.ravel() for name, each in sorted(arrays.items()) if name.startswith(f"model.{part}")]
    )


@pytest.mark.parametrize(
    ("action", "still", "moving"),
    [("freeze_tables", "memories", "backbone"), ("freeze_backbone", "backbone", "memories")],
)
def test_a_frozen_part_stays_as_it_was(store, action, still, moving):
    api.train(small(interventions=[{"action": action, "epoch": 1}], train__checkpoints=[7]), "a")
    assert np.array_equal(weights(store, "a", 7, still), weights(store, "a", 14, still))
    assert not np.array_equal(weights(store, "a", 7, moving), weights(store, "a", 14, moving))


def test_reset_tables_and_masked_rows(store):
    frozen = {"action": "freeze_tables", "step": 7}
    api.train(
        small(
            tables__init="zero",
            interventions=[{"action": "reset_tables", "step": 7}, frozen],
            train__checkpoints=[7],
        ),
        "reset",
    )
    assert weights(store, "reset", 7, "memories").any() and not weights(store, "reset", 14, "memories").any()
    exact = {
        "tables__addressing": "exact",
        "tables__rows": 1 << 14,
        "tables__orders": [3],
        "tables__init": "zero",
    }
    settings = small(**exact, interventions=[{"action": "mask_rows", "step": 0, "r": [2, 3]}])
    api.train(settings, "masked")
    r = plan_of(store, settings).data.text.counts(3).r
    assert np.array_equal(
        weights(store, "masked", 14, "memories").reshape(-1, 16)[:-1].any(1), (r < 2) | (r > 3)
    )


def test_replay_repeats_an_order_and_reshuffle_changes_it(store):
    changes = [{"action": "replay", "epoch": 1}, {"action": "reshuffle", "epoch": 2}]
    schedule = plan_of(store, small(train__epochs=3, interventions=changes)).schedule
    assert schedule.rows(1).tolist() == schedule.rows(8).tolist() != schedule.rows(15).tolist()


def test_a_fork_is_the_run_that_it_would_have_been(store, tmp_path):
    api.train(small(train__checkpoints=[7], probe__trace=True), "parent")
    arm = {"train__epochs": 3, "probe__trace": True, "interventions": [{"action": "reseed_hash", "step": 7}]}
    api.train(small(**arm, fork={"run": "parent", "step": 7}), "arm")
    forked = rows_of("arm")
    assert store.named("runs", "arm")["forked_from"][1] == 7
    api.remove("arm")
    api.train(small(**arm), "whole")
    assert forked == rows_of("whole") and api.verify() == []
    with pytest.raises(api.GramgapError, match=r"differ in train\.lr"):
        api.train(small(train__lr=0.1, fork={"run": "parent", "step": 7}), "other")


def test_a_large_checkpoint_is_several_files_that_go_together(store, monkeypatch):
    monkeypatch.setattr("gramgap.warehouse.runs.OWN_FILE_BYTES", 100_000)
    api.train(small(train__checkpoints=[7]), "parent")
    api.train(small(train__epochs=3, fork={"run": "parent", "step": 7}), "arm")
    assert sum(name.startswith("checkpoint-00000007") for name in store.named("runs", "parent")["files"]) == 5
    assert rows_of("arm")[2][:14] == rows_of("parent")[2] and api.verify() == []


def test_training_does_not_wait_for_the_trace_s_samples_and_no_row_is_shown_before_them(store, monkeypatch):
    trained, store_traced, store_occupancy = threading.Event(), RunData.store_traced, running._store_occupancy

    def slowly(data):
        assert trained.wait(60) and not store.named("runs", "a")["files"]
        return store_traced(data)

    monkeypatch.setattr(RunData, "store_traced", slowly)
    monkeypatch.setattr(running, "_store_occupancy", lambda *given: (trained.set(), store_occupancy(*given)))
    monkeypatch.setattr("gramgap.warehouse.runs.FLUSH_SECONDS", (0, 0))
    api.train(small(probe__trace=True), "a")
    assert (
        api.sql("select count(distinct step) from trace").item() == 14
        and len(store.named("runs", "a").needs) == 5
    )


def test_a_longer_run_begins_as_the_shorter_one(store):
    for name, epochs in ("short", 1), ("long", 2):
        api.train(small(train__epochs=epochs, train__warmup=3, train__decay=[4, 7]), name)
    assert rows_of("short")[2] == rows_of("long")[2][:7]


def test_bfloat16_trains_as_float32_does(store):
    everything = {
        "matrices__d": True,
        "matrices__c": True,
        "matrices__qk_norm": True,
        "tables__injection": "values",
    }
    for precision in "float32", "bfloat16":
        api.train(
            small(**everything, train__precision=precision, train__epochs=1, probe__trace=True), precision
        )
    full, half = (
        api.sql("select train_loss, traced_val_loss from steps", runs=[name]).to_numpy()
        for name in ("float32", "bfloat16")
    )
    assert 0 < abs(full - half).max() < 0.03


def test_accumulation_changes_only_the_rounding(store):
    for name, parts in ("one", 1), ("three", 3):
        api.train(small(train__accumulation=parts, train__precision="float32"), name)
    one, three = (
        api.sql("select train_loss from steps", runs=[name]).to_numpy() for name in ("one", "three")
    )
    np.testing.assert_allclose(one, three, atol=1e-4)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"train__epoch": 3}, "Did you mean train.epochs"),
        ({"train__lr": "fast"}, "train.lr"),
        ({"order": 10}, "order must be from 1 to 9"),
        ({"tables__rows": 1 << 40}, "tables.rows must be"),
        ({"tables__rows": 1 << 31, "model__width": 4096}, "GB of memory"),
        ({"blocks__flatten": 0.5}, "no effect"),
        ({"probe__steps": [99]}, "ends at step 14"),
        ({"corpus": "smal"}, "Did you mean 'small'"),
        ({"train__batch": 4096}, "needs at least 65,536"),
        ({"interventions": [{"action": "replay", "step": 3}]}, "epoch border"),
    ],
)
def test_a_run_that_cannot_be_done_is_refused_before_it_starts(store, changes, cause):
    with pytest.raises(api.GramgapError, match=cause):
        api.train(small(**changes), "a")
    assert not store.ids("runs") and not store.ids("samples")


def test_toml_as_people_save_it(tmp_path):
    (path := tmp_path / "my [run].toml").write_bytes(
        b'\xef\xbb\xbfpreset = "tiny"\r\n\r\n[Train]\r\nEpochs = 7\r\n'
    )
    assert api.configure(file=path) == api.configure("tiny", changes={"train.epochs": 7})
    path.write_text("[train]\nepochs 7\n")
    with pytest.raises(api.GramgapError, match="line 2"):
        api.configure(file=path)


def test_the_full_preset_is_eight_passes_in_2000_steps(store, tmp_path):
    ingest_ids(tmp_path, "wide", [[8191] * 9], [[1] * 9])
    estimate = api.dry_run(api.configure("full", changes={"corpus": "wide"}))
    assert (estimate.steps, estimate.passes, estimate.table_parameters) == (2000, 8, 7 * 524_288 * 768)


def test_occupancy_counts_every_distinct_context(store):
    api.train(small(), "a")
    held = api.sql(
        "select sum(contexts * buckets)::int, sum(buckets)::int from occupancy where pathway = 'trigram'"
    )
    assert held.row(0) == (api.sql("select count(*) from contexts where n = 3").item(), 4096)
