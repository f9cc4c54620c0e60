"""What `RecorderCallback` adds to transformers' Trainer on a CPU. Needs the `hf` extra.

python benchmarks/callback.py WAREHOUSE CORPUS

Each way is tried in turn, several times over, and the plain Trainer twice, to show the noise.
"""

import statistics
import sys
from tempfile import TemporaryDirectory

import transformers as hf
from timing import timed

from gramgap.flows import api
from gramgap.models.allocator import keep_freed_memory
from gramgap.warehouse.corpus import Corpus
from gramgap.warehouse.store import Warehouse

BATCH, LENGTH, STEPS, PROBED, ROUNDS = 8, 128, 60, 32, 3
WAYS = {"plain": None, "plain again": None, "probe only": {"trace": False}, "probe and trace": {}}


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
    """The seconds of `train()`, and the loss that it reports."""
    with TemporaryDirectory() as folder:
        trainer = trainer_for(corpus, folder)
        if options is not None:
            trainer.add_callback(
                api.RecorderCallback(
                    trainer, "timed", corpus, examples=PROBED, warehouse=warehouse, **options
                )
            )
        seconds, result = timed(trainer.train)
    if options is not None:
        api.remove("timed", warehouse=warehouse)
    return seconds, result.training_loss


if __name__ == "__main__":
    keep_freed_memory()
    hf.logging.set_verbosity_error()
    warehouse = Warehouse(sys.argv[1])
    corpus = Corpus.open(warehouse, sys.argv[2])
    _, expected = measure(warehouse, corpus, {})  # counts, and compiles
    times = {way: [] for way in WAYS}
    for _ in range(ROUNDS):
        for way, options in WAYS.items():
            seconds, loss = measure(warehouse, corpus, options)
            assert loss == expected
            times[way].append(seconds)
    plain = statistics.median(times["plain"])
    for way, each in times.items():
        seconds = statistics.median(each)
        print(f"{way:16} {seconds:5.1f} s for {STEPS} steps: {seconds / plain - 1:+.0%}")
