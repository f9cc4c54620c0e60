"""What `RecorderCallback` adds to transformers' Trainer on a CPU. Needs the `hf` extra.

python benchmarks/callback.py WAREHOUSE CORPUS

Each way is tried in turn, several times over, and the plain Trainer twice, to show the noise.
"""

import sys
import time
from tempfile import TemporaryDirectory

import numpy as np
import transformers as hf
from timing import timed

from gramgap.flows import api
from gramgap.models.allocator import keep_freed_memory
from gramgap.warehouse.corpus import Corpus
from gramgap.warehouse.store import Warehouse

BATCH, LENGTH, STEPS, PROBED, ROUNDS = 8, 128, 60, 32, 3
WAYS = {"plain": None, "plain again": None, "probe only": {"trace": False}, "probe and trace": {}}


class Clock(hf.TrainerCallback):
    def __init__(self):
        self.starts = []

    def on_step_begin(self, *_, **__):
        self.starts.append(time.perf_counter())


def examples_of(split, count):
    rows = split.tokens[: count * LENGTH].astype(int).reshape(count, LENGTH).tolist()
    return [{"input_ids": row, "labels": row} for row in rows]


def trainer_for(corpus, folder):
    hf.set_seed(0)
    config = hf.GPT2Config(
        vocab_size=corpus.vocab_size,
        n_embd=128,
        n_layer=2,
        n_head=4,
        n_positions=LENGTH,
        bos_token_id=None,
        eos_token_id=None,
    )
    args = hf.TrainingArguments(
        folder,
        max_steps=STEPS,
        per_device_train_batch_size=BATCH,
        save_strategy="no",
        use_cpu=True,
        disable_tqdm=True,
    )
    train, val = examples_of(corpus.train, STEPS * BATCH), examples_of(corpus.val, PROBED)
    trainer = hf.Trainer(hf.GPT2LMHeadModel(config), args, hf.default_data_collator, train, val)
    trainer.remove_callback(hf.PrinterCallback)
    return trainer


def measure(warehouse, corpus, options):
    """The seconds of a median step, those of `train()` outside its steps, and the loss that it reports."""
    with TemporaryDirectory() as folder:
        trainer = trainer_for(corpus, folder)
        if options is not None:
            trainer.add_callback(
                api.RecorderCallback(
                    trainer, "timed", corpus, examples=PROBED, warehouse=warehouse, **options
                )
            )
        trainer.add_callback(clock := Clock())
        seconds, result = timed(trainer.train)
    if options is not None:
        api.remove("timed", warehouse=warehouse)
    steps = np.diff(clock.starts)
    return np.median(steps), seconds - steps.mean() * STEPS, result.training_loss


if __name__ == "__main__":
    keep_freed_memory()
    hf.logging.set_verbosity_error()
    warehouse = Warehouse(sys.argv[1])
    corpus = Corpus.open(warehouse, sys.argv[2])
    *_, expected = measure(warehouse, corpus, {})  # counts, and compiles
    times = {way: [] for way in WAYS}
    for _ in range(ROUNDS):
        for way, options in WAYS.items():
            *seconds, loss = measure(warehouse, corpus, options)
            assert loss == expected
            times[way].append(seconds)
    for way, each in times.items():
        step, outside = np.median(each, axis=0)
        print(f"{way:16} {step * 1e3:4.0f} ms a step, and {outside:.1f} s outside the steps")
