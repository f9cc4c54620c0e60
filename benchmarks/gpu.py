"""The GPU's step: every built-in memory against the CPU's, then timings beside stock torch.

    python benchmarks/gpu.py [--no-check] [--shapes demo medium wide full] [--ways graph compiled stock]

It needs only torch, numba and numpy.
"""

import argparse
import gc
import sys
import time
from dataclasses import replace
from itertools import islice

import numpy as np
import torch
from training import SHAPES, Text, dataset_of, designs, stock_steps, zipf_tokens

from gramgap.models.model import LanguageModel
from gramgap.models.runtime import Runtime
from gramgap.models.trainer import Trainer

WAYS = ["graph", "compiled", "repeatable", "traced", "stock"]


def trainer_for(tokens, vocab, settings, traced=0, **train):
    settings = replace(settings, train=replace(settings.train, **{"steps": 10**6, "compile": False, **train}))
    settings = replace(settings, probe=replace(settings.probe, steps=(settings.train.steps,)))
    model = LanguageModel(settings, vocab, Text(tokens, vocab))
    return Trainer(model, dataset_of(tokens, vocab, settings, traced), Runtime.choose(settings.train), refuse)


def refuse(notice):
    raise AssertionError(notice)


def check(tokens):
    for name, settings in designs():
        cpu, gpu = (
            np.array(
                [
                    each.online.mean
                    for each in islice(
                        trainer_for(tokens, 2048, settings, device=device, precision="float32").events(), 6
                    )
                ]
            )
            for device in ("cpu", "cuda")
        )
        np.testing.assert_allclose(gpu, cpu, atol=5e-3)
        _, seconds = timed(trainer_for(tokens, 2048, settings).events())
        print(
            f"{name:17} within {abs(gpu - cpu).max():.0e} of the CPU over 6 steps; {seconds * 1e3:.2f} ms a "
            "step"
        )


def timed(steps, seconds=1.5):
    """The seconds for the first five steps, and for one step after that."""
    began = time.perf_counter()
    list(islice(steps, 5))
    torch.cuda.synchronize()
    started, done = time.perf_counter(), 0
    while time.perf_counter() - started < seconds or done < 10:
        next(steps)
        done += 1
    torch.cuda.synchronize()
    each = (time.perf_counter() - started) / done
    steps.close()
    return started - began, each


def measure(tokens, shape, way):
    vocab, settings = SHAPES[shape]
    torch.compiler.reset()
    gc.collect()
    torch.cuda.empty_cache()
    torch.cuda.reset_peak_memory_stats()
    trainer = trainer_for(
        tokens,
        vocab,
        settings,
        traced=4 * (way == "traced"),
        compile=way in ("compiled", "traced"),
        deterministic=way == "repeatable",
    )
    mode = "default" if shape == "full" else "reduce-overhead"
    start, step = timed(stock_steps(trainer, "sparse-bf16", mode) if way == "stock" else trainer.events())
    used, held = torch.cuda.max_memory_allocated() / 1e9, torch.cuda.max_memory_reserved() / 1e9
    print(
        f"{shape:7} {way:10} {step * 1e3:8.2f} ms a step, {used:4.1f} GB ({held:4.1f} reserved), "
        f"{start:3.0f} s to start"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--no-check", action="store_true")
    parser.add_argument("--shapes", nargs="*", choices=SHAPES, default=list(SHAPES))
    parser.add_argument("--ways", nargs="+", choices=WAYS, default=WAYS)
    args = parser.parse_args()
    if not torch.cuda.is_available():
        raise SystemExit("There is no CUDA device.")
    print(f"{torch.cuda.get_device_name()}, torch {torch.__version__}")
    sys.stdout.reconfigure(line_buffering=True)
    tokens = zipf_tokens()
    if not args.no_check:
        check(tokens[:200_000])
    for shape in args.shapes:
        for way in args.ways:
            if way != "traced" or shape == "full":
                try:
                    measure(tokens, shape, way)
                except (AssertionError, torch.OutOfMemoryError) as error:
                    print(f"{shape:7} {way:10} failed: {str(error)[:200]}")


if __name__ == "__main__":
    main()
