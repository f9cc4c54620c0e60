"""RecorderCallback, with the real Trainer and a tiny model."""

import random
import subprocess
import sys

import numpy as np
import pytest
import torch
import transformers as hf
from foreign.launching import torchrun
from foreign.tiny_trainer import LOSSES, TinyForCausalLM, examples_of, padded, record, trainer_for

from gramgap.flows import api
from gramgap.warehouse.corpus import Corpus

STEPS = "select step, epoch, train_loss, val_loss from steps"
TRACE = "select step, visible, target, loss from trace order by all"


@pytest.fixture(autouse=True)
def own_folder(store, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


class At(hf.TrainerCallback):
    def __init__(self, step, act):
        self.step, self.act = step, act

    def on_step_end(self, args, state, control, **_):
        if state.global_step == self.step:
            self.act(control)


def scored_alone(model, examples):
    """Each example's losses, with no batch or padding."""
    ids = [torch.tensor([each["input_ids"]]) for each in examples]
    with torch.no_grad():
        losses = [
            torch.nn.functional.cross_entropy(model.eval()(row).logits[0, :-1], row[0, 1:], reduction="none")
            for row in ids
        ]
    return np.sort(torch.cat(losses).numpy())


def last_probe(name, split):
    query = f"select loss from losses where split = '{split}' qualify step = max(step) over () order by loss"
    return api.sql(query, runs=[name])["loss"].to_numpy()


@pytest.mark.parametrize(
    "changes", [{}, {"label_smoothing_factor": 0.1, "neftune_noise_alpha": 1, "bf16": True, "memory": True}]
)
def test_training_is_the_same_to_the_bit(changes):
    def drawing(examples):
        """A collator that takes from each generator, and makes training depend on what it got."""
        batch = padded(examples)
        batch["labels"][0, (random.randrange(5) + np.random.randint(5) + torch.randint(5, ())) % 5] = -100
        return batch

    plain = trainer_for(collate=drawing, **changes)
    plain.train()
    recorded = record("a", trainer_for(collate=drawing, **changes), every=1)
    assert recorded.model.config.resid_pdrop > 0
    for ours, theirs in zip(recorded.model.parameters(), plain.model.parameters(), strict=True):
        assert torch.equal(ours, theirs)
    assert api.sql("select count(distinct step) from losses").item() == 6


def test_the_trace_is_the_loss_that_the_trainer_logs():
    trainer = record("a", trainer_for(logging_steps=1, eval_strategy="epoch", eval_on_start=True))
    logged = [
        (each["step"], each["epoch"], each["loss"]) for each in trainer.state.log_history if "loss" in each
    ]
    stored = api.sql("select step, epoch, train_loss from steps where step > 0")
    assert np.allclose(stored.rows(), logged, atol=1e-5) and len(logged) == 6
    evaluated = [
        (each["step"], each["eval_loss"]) for each in trainer.state.log_history if "eval_loss" in each
    ]
    assert np.allclose(
        api.sql("select step, val_loss from steps where val_loss > 0").rows(), evaluated, atol=0.02
    )
    targets = sum(len(each["input_ids"]) - 1 for each in trainer.train_dataset)
    assert api.sql("select count(*) from trace").item() == 2 * targets and api.verify() == []


@pytest.mark.parametrize("layout", ["right", "left", "packed"])
def test_a_probe_has_the_losses_of_each_example_alone(layout):
    collate = hf.DataCollatorWithFlattening() if layout == "packed" else lambda rows: padded(rows, layout)
    trainer = record("a", trainer_for(collate=collate, max_steps=1))
    for split, examples in ("train", trainer.train_dataset), ("val", trainer.eval_dataset):
        assert np.allclose(last_probe("a", split), scored_alone(trainer.model, examples), atol=1e-5)
    contexts = api.sql("select count(*), count(r) from losses where split = 'train'").row(0)
    assert contexts[0] - contexts[1] == 2 * len(trainer.train_dataset)


def test_labels_that_are_masked_or_already_shifted():
    def masked(examples):
        batch = padded(examples)
        batch["labels"][:, :4] = -100
        return batch

    def shifted(examples):
        batch = masked(examples)
        return batch | {"shift_labels": torch.nn.functional.pad(batch["labels"][:, 1:], (0, 1), value=-100)}

    for name, collate in ("a", masked), ("b", shifted):
        record(name, trainer_for(collate=collate, max_steps=1))
    assert api.sql(LOSSES, runs=["a"]).equals(api.sql(LOSSES, runs=["b"]))
    assert api.sql("select min(visible) from losses").item() == 4


def test_seeds_of_a_memory_get_a_verdict_and_costs():
    for seed in 1, 2:
        record(
            f"plain-{seed}",
            trainer_for(seed=seed, max_steps=2, save_steps=1, save_strategy="steps"),
            examples=28,
        )
        trainer = trainer_for(
            seed=seed,
            max_steps=2,
            memory=True,
            per_device_train_batch_size=8,
            gradient_accumulation_steps=1,
            per_device_eval_batch_size=5,
            collate=lambda rows: padded(rows, "left"),
        )
        record(
            f"memory-{seed}",
            trainer,
            examples=28,
            control=f"plain-{seed}",
            against={"params": f"plain-{seed}"},
            costs={"active_parameters": 7},
        )
    assert api.sql("select list(distinct confounds) from stored_controls").item().to_list() == [[]]
    verdicts = api.sql("select distinct rival, seeds from verdicts order by rival", runs=["memory-1"])
    assert verdicts.rows() == [("control", 2), ("counts", 2), ("params", 2)]
    paired = api.sql("select count(*) from control_pairs where run = 'memory-1'").item()
    assert paired == api.sql("select count(*) from losses where run = 'memory-1'").item()
    costs = {row["run"]: row for row in api.sql("from costs").to_dicts()}
    ours, theirs = costs["memory-2"], costs["plain-2"]
    assert ours["parameters"] == trainer.model.num_parameters() > 5 * theirs["parameters"]
    assert ours["flops"] == pytest.approx(theirs["flops"], rel=0.3)  # rows are read, not multiplied
    assert ours["seconds"] > 0 and ours["active_parameters"] == 7


def test_a_resumed_run_is_the_one_that_never_stopped():
    settings = {"save_strategy": "steps", "save_steps": 2, "eval_strategy": "epoch", "eval_on_start": True}
    record("whole", trainer_for(**settings))
    visible = []

    def crash(_):
        visible.append(api.sql("select max(step) from trace", runs=["a"]).item())
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        record("a", trainer_for(callbacks=[At(4, crash)], **settings))
    assert visible == [2] and api.sql("select state from runs where run = 'a'").item() == "interrupted"
    # Evaluating draws a number, so only a Trainer that does not do so on resuming trains the same weights.
    record("a", trainer_for(**settings | {"eval_on_start": False}), checkpoint="out/checkpoint-2")
    for query in STEPS, TRACE, LOSSES:
        assert api.sql(query, runs=["a"]).equals(api.sql(query, runs=["whole"]))


def test_the_last_probe_is_of_the_last_weights_and_not_the_best():
    settings = {
        "eval_strategy": "steps",
        "eval_steps": 1,
        "save_strategy": "steps",
        "save_steps": 1,
        "load_best_model_at_end": True,
        "metric_for_best_model": "loss",
        "greater_is_better": True,
    }
    trainer = record("a", trainer_for(callbacks=[hf.EarlyStoppingCallback(2)], **settings), every=100)
    assert api.runs()["state", "steps"].row(0) == ("finished", 3)
    last, best = (
        scored_alone(model, trainer.eval_dataset)
        for model in (TinyForCausalLM.from_pretrained("out/checkpoint-3"), trainer.model)
    )
    assert np.allclose(last_probe("a", "val"), last, atol=1e-5) and not np.allclose(last, best, atol=1e-3)


def test_a_run_that_is_stopped_is_left_open_until_it_is_finished():
    trainer = trainer_for(callbacks=[At(2, lambda control: setattr(control, "should_training_stop", True))])
    trainer.add_callback(callback := api.RecorderCallback(trainer, "a", "small", trace=False))
    with pytest.warns(UserWarning, match="stopped at step 2 of 6"):
        trainer.train()
    trainer.evaluate()
    assert api.runs()["state"].item() == "interrupted"
    callback.finish()
    assert api.runs()["state", "steps"].row(0) == ("finished", 2) and api.sql("from trace").is_empty()


def test_two_processes_record_what_one_does(store):
    torchrun(2, sys.modules[record.__module__].__file__, "two")
    examples = examples_of(Corpus.open(store, "small"))
    model = TinyForCausalLM.from_pretrained("out")
    for split in "train", "val":
        assert np.allclose(last_probe("two", split), scored_alone(model, examples[split]), atol=1e-5)
    assert api.sql("select count(*) from trace").item() == 2 * sum(
        len(each["input_ids"]) - 1 for each in examples["train"]
    )
    assert api.runs()["state", "steps"].row(0) == ("finished", 6) and api.verify() == []


class Stream(torch.utils.data.IterableDataset):
    def __iter__(self):
        return iter(())


def test_a_wrong_option_is_refused_before_training():
    trainer = trainer_for()
    for options, cause in (
        ({"every": 0}, "every= is a whole number"),
        ({"val": {"a": [], "b": []}}, "several val datasets"),
        ({"train": Stream()}, "from a stream"),
        ({"val": []}, "no val examples"),
        ({"costs": {"time": 1}}, "no cost 'time'"),
    ):
        with pytest.raises(api.GramgapError, match=cause):
            api.RecorderCallback(trainer, "a", "small", **options)


def test_labels_of_another_task_are_refused():
    def reversed_labels(examples):
        batch = padded(examples)
        return batch | {"labels": batch["input_ids"].flip(1)}

    with pytest.raises(api.GramgapError, match="Only a causal language model"):
        record("a", trainer_for(collate=reversed_labels))


def test_training_goes_on_past_a_batch_that_overflows_or_is_all_padding():
    def overflow(model, _, out):
        if model.training and trainer.state.global_step == 1:
            out.logits = out.logits * torch.inf

    def with_empty_batches(examples):
        batch = padded(examples)
        batch["attention_mask"] *= batch["input_ids"].shape[1] != 24
        return batch

    trainer = trainer_for(collate=with_empty_batches)
    trainer.model.register_forward_hook(overflow)
    with pytest.warns(UserWarning, match="leaves out a batch of step 2"):
        record("a", trainer)
    assert set(api.sql("from trace")["step"]) == {1, 3, 4, 5, 6}
    assert 0 < api.sql("select max(visible) from losses").item() < 23


def test_a_fused_loss_needs_the_trace_off():
    def fused():
        trainer = trainer_for(max_steps=1)
        trainer.model.register_forward_hook(
            lambda model, _, out: {"loss": out.loss} if model.training else out
        )
        return trainer

    with pytest.raises(api.GramgapError, match="pass trace=False"):
        record("a", fused())
    record("a", fused(), trace=False)
    assert len(last_probe("a", "val")) > 0


def test_without_transformers_the_error_names_the_extra():
    program = """
import sys
sys.modules["transformers"] = None
from gramgap.flows import api
api.Recorder, api.RecorderCallback
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert "GramgapError: RecorderCallback needs the `hf` extra" in done.stderr
