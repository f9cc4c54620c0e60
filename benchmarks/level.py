"""How often an interval tells apart two designs that are the same: in simulation, and on trained models.

python benchmarks/level.py
"""

from tempfile import TemporaryDirectory

import numpy as np
import polars as pl

from gramgap.flows import api
from gramgap.queries.database import Database
from gramgap.warehouse.store import Warehouse

TRIALS, DOCUMENTS, MODELS = 1000, 100, 40
NOISES = 0, 0.5, 1, 3, 10
MODEL = {"data.tokens": 50_000, "train.batch": 8, "probe.sequences": 128}
rng = np.random.default_rng(0)


def false_share(store, totals, sizes):
    """`totals` are differences, [trials, seeds, documents], summed over so many targets of each document."""
    trial, seed, unit = np.indices(totals.shape).reshape(3, -1)
    ticks = (totals.ravel() * 2**20).astype(np.int64)
    database = Database(store)
    database.connection.register(
        "trials", pl.DataFrame({"run": trial, "seed": seed, "unit": unit, "total": ticks, "n": sizes[unit]})
    )
    return database.frame(
        "with units as (select *, 0 as step, 0 as grp, 'val' as split from trials) "
        "select avg((low > 0 or high < 0)::int) from over_seeds(units) where statistic = 'val'"
    ).item()


def simulated(store, seeds, noise, shared):
    """`noise` is in standard errors over documents. All seeds have `shared` of that variance in common."""
    totals = shared**0.5 * rng.normal(size=(TRIALS, 1, DOCUMENTS))
    totals = totals + (1 - shared) ** 0.5 * rng.normal(size=(TRIALS, seeds, DOCUMENTS))
    totals += noise * rng.normal(size=(TRIALS, seeds, 1)) / DOCUMENTS**0.5
    return false_share(store, totals, np.ones(DOCUMENTS, int))


def trained(store):
    """Each model's summed loss on each clean val document, and their sizes."""
    for seed in range(MODELS):
        api.train(api.configure("bare", changes=MODEL | {"seed": seed}), f"seed{seed}", warehouse=store)
    rows = api.sql(
        "select sum(loss) as total, count(*) as n from counted_losses where split = 'val' "
        "group by run, unit order by run, unit",
        warehouse=store,
    )
    return rows["total"].to_numpy().reshape(MODELS, -1), rows["n"].to_numpy().reshape(MODELS, -1)[0]


with TemporaryDirectory() as folder:
    store = Warehouse(folder)
    totals, sizes = trained(store)
    for seeds in 1, 2, 3, 5:
        drawn = np.array([rng.permutation(MODELS)[: 2 * seeds] for _ in range(TRIALS)])
        real = false_share(store, totals[drawn[:, :seeds]] - totals[drawn[:, seeds:]], sizes)
        shares = [[simulated(store, seeds, noise, shared) for shared in (0, 1)] for noise in NOISES]
        cells = "  ".join(f"{noise}: {a:.1%}, {b:.1%}" for noise, (a, b) in zip(NOISES, shares, strict=True))
        print(f"{seeds} seeds  trained {real:.1%}  by seed noise, unshared and shared  {cells}", flush=True)
