"""The preset `bare` against the backbone `gpt2`, for the same seconds of training.

    python benchmarks/backbones.py WAREHOUSE CORPUS

Each has the best of ten settings, which were chosen by the online loss on the built-in corpus.
"""

import statistics
import sys
from itertools import islice

from planning import plan_of
from timing import timed

from gramgap.flows import api
from gramgap.models.allocator import keep_freed_memory
from gramgap.models.trainer import Trainer
from gramgap.warehouse.store import Warehouse

GPT2 = {"model.backbone": "gpt2", "train": {"optimizer": "adamw", "lr": 0.006, "cooldown": 0.3}}
SEEDS, STEPS = range(3), 600


def seconds_a_step(store, settings):
    plan = plan_of(store, settings)
    events = Trainer(plan.model(), plan.data.dataset, plan.runtime).events()
    next(events)
    return timed(lambda: list(islice(events, 40)))[0] / 40


def main(warehouse, corpus):
    keep_freed_memory()
    store, designs = Warehouse(warehouse), {"modern": {}, "gpt2": GPT2}
    base = {"corpus": corpus, "data.tokens": 2_000_000, "probe.steps": [STEPS]}
    times = [
        [seconds_a_step(store, api.configure("bare", changes=base | each)) for each in designs.values()]
        for _ in range(3)
    ]
    step = dict(zip(designs, map(statistics.median, zip(*times, strict=True)), strict=True))
    for name, changes in designs.items():
        steps, losses = round(STEPS * step["modern"] / step[name]), []
        for seed in SEEDS:
            settings = api.configure(
                "bare", changes=base | changes | {"train.steps": steps, "probe.steps": [steps], "seed": seed}
            )
            run = api.train(settings, api.default_name(settings), warehouse=store)
            losses.append(api.sql("select val_loss from gap_overall", runs=[run], warehouse=store).item())
        listed = ", ".join(f"{each:.3f}" for each in losses)
        print(f"{name}: {steps} steps of {step[name] * 1e3:.1f} ms, val loss {listed}")


if __name__ == "__main__":
    main(*sys.argv[1:])
