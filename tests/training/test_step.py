"""The step that a GPU replays, proved as far as a CPU can: for every built-in memory, and for a user's."""

import copy
import gc
import weakref

import numpy as np
import pytest
import torch
from replaying import SimulatedGraphs, as_on_a_gpu
from support import ROOT, own_memory, rows_of, small
from torch._subclasses.fake_tensor import FakeCopyMode, FakeTensorMode
from torch.utils._pytree import tree_map_only

from gramgap.flows import api
from gramgap.flows.studies.training import running
from gramgap.kernels.count import count
from gramgap.models import devices
from gramgap.models.compiling import Scorer, is_worth_compiling
from gramgap.models.feeding import Feeder
from gramgap.models.model import LanguageModel
from gramgap.models.optimizers import Optimizers
from gramgap.models.rows import FILLED_AT_ONCE
from gramgap.models.runtime import Runtime, in_turn
from gramgap.models.sampling import Dataset
from gramgap.models.schedule import Schedule
from gramgap.models.sequences import TokenStream, Windows
from gramgap.models.step import Learner
from gramgap.models.trainer import Trainer

SIZE = {
    "model": {"width": 16, "length": 16},
    "train": {"batch": 8, "accumulation": 2, "precision": "float32"},
}
ROWS = {"rows": 64, "optimizer": "adamw", "weight_decay": 0.1, "idle_decay": 0.01, "dropout": 0.2}
DESIGNS = {
    "tables": ("demo", None, {"tables.rows": 64, "train.clip": 0.5, "train.warmup": 3}),
    "rows": ("demo", None, {"tables": ROWS | {"second_moment": "row", "hashes": 2, "min_r": 2}}),
    "sgd": ("demo", None, {"tables": {"rows": 64, "optimizer": "sgd", "injection": "after_attention"}}),
    "matrices": ("dc", None, {}),
    "own": (None, ROOT / "examples/own_memory.toml", {}),
    **{path.stem: (None, path, {}) for path in sorted((ROOT / "configs").glob("*.toml"))},
}
STREAM = TokenStream(np.random.default_rng(0).zipf(1.5, 16 * 19 - 5) % 20, np.array([0, 70, 200, 299]), 20)
WINDOWS = Windows.whole(STREAM, 16)  # the last batch of an epoch has three rows, and the last row is short
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA device")


class Text:
    def counts(self, order):
        return count(STREAM.tokens, STREAM.borders, order, 20)

    def spellings(self):
        return None


def model_of(design, **changes):
    preset, file, own = DESIGNS[design]
    settings = api.configure(preset, file, SIZE | own | {"train.epochs": 2, "probe.per_epoch": 1} | changes)
    return LanguageModel(settings, 20, Text())


def trained(model, device="cpu"):
    """Everything that it measured, and what it had to say."""
    notices, runtime = [], Runtime(device, "float32", 1)
    events = Trainer(model, Dataset(WINDOWS, WINDOWS, WINDOWS, WINDOWS), runtime, notices.append).events()
    scores = [each for event in events for each in (event.online, event.val_trace, *event.probes.values())]
    return np.concatenate([[*each.idx, *each.losses, *each.rms.values()] for each in scores]), notices


@pytest.mark.parametrize("design", DESIGNS)
def test_a_step_runs_on_tensors_that_have_no_values(design, monkeypatch):
    as_on_a_gpu(monkeypatch)
    model, fake = model_of(design), FakeTensorMode(allow_non_fake_inputs=True)
    _, lesson = Feeder(model.needs, torch.device("cpu"), 4, True).lesson(
        WINDOWS, Schedule(model.settings, len(WINDOWS)), 3
    )
    with FakeCopyMode(fake):
        model, lesson = copy.deepcopy(model), tree_map_only(torch.Tensor, fake.from_tensor, lesson)
    with fake:
        optimizers, runtime = Optimizers(model), Runtime("cpu", "float32", 1)
        learner = Learner(
            Scorer(model, False, print), optimizers, optimizers.dense, optimizers.rows, runtime, 1, in_turn
        )
        packed, gradients = learner.gradients(lesson)
        learner.update(lesson, gradients)
        with pytest.raises(RuntimeError, match="local_scalar_dense"):
            packed.values[0].item()
    assert len(packed.values) == len(packed.pathways) + 8 * 16


@pytest.mark.parametrize("design", DESIGNS)
def test_padded_and_replayed_steps_give_the_cpu_s_losses(design, monkeypatch):
    expected, _ = trained(model_of(design))
    as_on_a_gpu(monkeypatch)
    found, notices = trained(model_of(design))
    assert not notices and SimulatedGraphs.replays > 40
    np.testing.assert_allclose(found, expected, atol=2e-3)


@pytest.mark.parametrize("design", DESIGNS)
def test_the_whole_model_compiles_and_gives_the_eager_losses(design, monkeypatch):
    graphs, compile = [], torch.compile

    def backend(graph, inputs):
        graphs.append(graph)
        return torch._dynamo.lookup_backend("aot_eager")(graph, inputs)

    monkeypatch.setattr(torch, "compile", lambda work, **options: compile(work, backend=backend, **options))
    expected, _ = trained(model_of(design))
    found, notices = trained(model_of(design, **{"train.compile": True}))
    assert not notices and len(graphs) == 2  # for steps, and for the trace
    np.testing.assert_allclose(found, expected, atol=2e-3)


@pytest.mark.parametrize("design", ["tables", "matrices", "own"])
def test_a_step_leaves_no_tensor_to_the_garbage_collector(design):
    events = Trainer(model_of(design), Dataset(*[WINDOWS] * 4), Runtime("cpu", "float32", 1)).events()
    next(events)
    gc.collect()
    gc.set_debug(gc.DEBUG_SAVEALL)
    try:
        next(events)
        gc.collect()
        assert not any(isinstance(each, torch.Tensor) for each in gc.garbage)
    finally:
        gc.set_debug(0)
        gc.garbage.clear()
        events.close()


@pytest.mark.parametrize("design", DESIGNS)
def test_no_weight_buffer_or_moment_ever_moves(design, monkeypatch):
    as_on_a_gpu(monkeypatch, graphs=None)
    trainer = Trainer(model_of(design), Dataset(*[WINDOWS] * 3, None), Runtime("cpu", "float32", 1))
    places = {
        tuple(
            each.data_ptr()
            for name, each in [*trainer.state().items(), *trainer.model.named_buffers()]
            if name != "step"
        )
        for _ in trainer.events()
    }
    assert len(places) == 1 and trainer.step == 6


def test_graphs_are_freed_as_their_run_ends(monkeypatch):
    made = []
    as_on_a_gpu(monkeypatch, lambda: made.append(weakref.ref(graphs := SimulatedGraphs())) or graphs)
    trained(model_of("tables"))  # torch's first optimiser makes cycles of its own
    gc.disable()
    try:
        trained(model_of("tables"))
        assert made[-1]() is None
    finally:
        gc.enable()


def test_only_a_long_run_on_a_gpu_is_compiled(monkeypatch):
    model = model_of("tables")
    assert not is_worth_compiling(model, 10**7)
    monkeypatch.setattr(torch.Tensor, "is_cuda", True)
    assert is_worth_compiling(model, 10**7) and not is_worth_compiling(model, 10**4)


def test_interventions_forks_and_resuming_work_under_replay(store, monkeypatch):
    actions = [{"action": "reseed_hash", "step": 4}, {"action": "reset_tables", "step": 7}]
    actions += [{"action": "mask_rows", "step": 7, "r": [1, 2]}, {"action": "freeze_backbone", "step": 11}]
    changes = {
        "train__precision": "float32",
        "train__checkpoints": [1, 9],
        "probe__sequences": 8,
        "interventions": actions,
    }
    losses = "select train_loss from steps"
    expected = api.sql(losses, runs=[api.train(small(**changes), "cpu")])
    api.remove("cpu")
    as_on_a_gpu(monkeypatch)
    np.testing.assert_allclose(
        api.sql(losses, runs=[api.train(small(**changes), "whole")]), expected, atol=1e-4
    )
    whole, longer = rows_of("whole"), small(**changes, train__epochs=3, fork={"run": "whole", "step": 9})
    assert rows_of(api.train(longer, "fork"))[2][:14] == whole[2]
    api.remove("whole", "fork")

    def stop_at_6(writer, event, samples, store=running._store):
        if event.step == 6:
            raise KeyboardInterrupt
        store(writer, event, samples)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setenv("GRAMGAP_CHECKPOINT_SECONDS", "0")
        patch.setattr(running, "_store", stop_at_6)
        api.train(small(**changes), "resumed")
    assert rows_of(api.train(small(**changes), "resumed")) == whole


READ = "self.table(batch.inputs)"
UNCAPTURABLE = [
    ({"read": f"{READ} * (1 + 0 * hidden.sum().item())"}, "makes the host wait"),
    (
        {
            "read": f"{READ} * min(self.calls, 4)",
            "init": "self.calls = 99",
            "before": "self.calls += self.training",
        },
        "changes memories.mine.calls",
    ),
    ({"read": f"{READ} * (np.random.rand() if self.training else 0.5)"}, "draws random numbers on the host"),
    (
        {"read": f"{READ} * next(SIZES)", "head": "import itertools; SIZES = itertools.count(1)"},
        "gave other numbers",
    ),
]


@pytest.mark.parametrize(("parts", "reason"), UNCAPTURABLE)
def test_a_module_that_cannot_be_replayed_goes_on_eagerly_and_says_why(tmp_path, monkeypatch, parts, reason):
    def run():
        return trained(LanguageModel(own_memory(tmp_path, **parts, train__batch=8, probe__per_epoch=1), 20))

    as_on_a_gpu(monkeypatch, graphs=None)
    expected, _ = run()
    as_on_a_gpu(monkeypatch)
    found, (notice,) = run()
    assert reason in notice and (np.array_equal(found, expected) or "other numbers" in reason)


def test_a_buffer_that_changes_in_place_is_replayed(tmp_path, monkeypatch):
    parts = {
        "init": "self.register_buffer('calls', torch.zeros(()))",
        "before": "self.calls.add_(self.training)",
    }
    model = LanguageModel(own_memory(tmp_path, f"{READ} / self.calls", **parts, train__batch=8), 20)
    as_on_a_gpu(monkeypatch)
    assert trained(model)[1] == [] and model.memories.mine.calls == 6


def test_a_module_that_cannot_be_compiled_goes_on_and_says_why(tmp_path):
    settings = own_memory(tmp_path, before="torch._dynamo.graph_break()", train__batch=8, train__compile=True)
    assert "is not compiled" in trained(LanguageModel(settings, 20))[1][0]


def test_rows_are_filled_in_parts_as_one_generator_would():
    rows = api.Rows(FILLED_AT_ONCE // 3 + 9, 3, seed=[7], bound=0.5)
    whole = np.random.default_rng([7]).random((len(rows), 3), np.float32) - np.float32(0.5)
    assert np.array_equal(rows.weight[:-1].detach(), whole)


@needs_gpu
@pytest.mark.parametrize("design", DESIGNS)
def test_a_gpu_replays_every_design_and_gives_the_cpu_s_losses(design):
    found, notices = trained(model_of(design), "cuda")
    errors = np.abs(found - trained(model_of(design))[0])
    assert not notices
    # On a CPU too, a change in the weights' last bit moves a few losses of product keys and Engram by 0.02.
    assert np.quantile(errors, 0.99) < 5e-3 and errors.max() < 0.05


@needs_gpu
@pytest.mark.parametrize("design", DESIGNS)
def test_a_deterministic_run_repeats_on_a_gpu_whether_or_not_it_is_replayed(design, monkeypatch):
    replayed, notices = trained(model_of(design, **{"train.deterministic": True}), "cuda")
    monkeypatch.setattr(devices, "graphs_for", lambda device: None)
    eager, _ = trained(model_of(design, **{"train.deterministic": True}), "cuda")
    assert (
        not notices and np.array_equal(replayed, eager) and not torch.are_deterministic_algorithms_enabled()
    )


@needs_gpu
@pytest.mark.parametrize(
    ("parts", "reason"),
    [
        *UNCAPTURABLE,
        ({"read": f"F.dropout({READ}, 0.5, self.training)"}, ""),
        (
            {
                "read": f"F.dropout({READ}, 0.5, self.training)",
                "before": "torch.cuda.is_current_stream_capturing() and hidden.sum().item()",
            },
            "capturing failed",
        ),
    ],
)
def test_a_gpu_trains_a_user_s_module_as_it_would_eagerly(tmp_path, monkeypatch, parts, reason):
    settings = own_memory(tmp_path, **parts, train__batch=8)
    found, notices = trained(LanguageModel(settings, 20), "cuda")
    assert [reason in each for each in notices] == ([True] if reason else [])
    monkeypatch.setattr(devices, "graphs_for", lambda device: None)
    assert "other numbers" in reason or np.allclose(
        found, trained(LanguageModel(settings, 20), "cuda")[0], atol=1e-3
    )
