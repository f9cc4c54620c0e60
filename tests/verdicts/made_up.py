"""Losses whose truth is known: for the interval alone, and as imported runs."""

import numpy as np
import polars as pl
from support import ingest_ids

from gramgap.flows import api
from gramgap.queries.database import Database

DOCUMENTS, LENGTH = 120, 20


def null_trials(seeds, seed_noise, shared, trials=1000, documents=100):
    """[trials, seeds, documents] differences that are zero on average.

    `shared` is the part of the documents' variance that all seeds have in common. `seed_noise` is one seed's
    spread, in standard errors over documents.
    """
    rng = np.random.default_rng([seeds, int(10 * seed_noise), int(10 * shared)])
    of_documents = shared**0.5 * rng.normal(size=(trials, 1, documents))
    of_both = (1 - shared) ** 0.5 * rng.normal(size=(trials, seeds, documents))
    return of_documents + of_both + seed_noise * rng.normal(size=(trials, seeds, 1)) / documents**0.5


def intervals(store, differences):
    trial, seed, unit = np.indices(differences.shape).reshape(3, -1)
    total = (differences.ravel() * 2**20).astype(np.int64)
    rows = pl.DataFrame({"run": trial, "seed": seed, "unit": unit, "total": total})
    database = Database(store)
    database.connection.register("made_up", rows)
    return database.frame(
        "with units as (select *, 0 as step, 0 as grp, 'val' as split, 1 as n from made_up) "
        "from over_seeds(units) where statistic = 'val' order by run"
    )


def false_share(store, *design, **options):
    rows = intervals(store, null_trials(*design, **options))
    return ((rows["low"] > 0) | (rows["high"] < 0)).mean()


def ingest_noise(folder):
    """Counts score about ln 64 on it, or 4.2."""
    return ingest_ids(folder, "noise", *np.random.default_rng(0).integers(64, size=(2, DOCUMENTS, LENGTH)))


def bring(folder, name, curve, **options):
    """By step, the loss of each val document, or of all. Train is the same."""
    doc, pos = np.divmod(np.arange(DOCUMENTS * LENGTH), LENGTH)
    rows = [
        pl.DataFrame({"step": step, "split": split, "doc": doc, "pos": pos}).with_columns(
            loss=np.broadcast_to(np.array(losses, float), DOCUMENTS)[doc]
        )
        for step, losses in curve.items()
        for split in ("train", "val")
    ]
    pl.concat(rows).write_parquet(folder / "rows.parquet")
    api.import_losses(folder / "rows.parquet", "noise", name, **options)


def bring_seeds(folder, ours, theirs, **options):
    """A curve for each seed of the runs `a0`, `a1` and so on, and of their controls `b0` and so on."""
    for seed, (curve, control) in enumerate(zip(ours, theirs, strict=True)):
        bring(folder, f"b{seed}", control, config={"seed": seed, "memory": False})
        bring(folder, f"a{seed}", curve, config={"seed": seed, "memory": True}, control=f"b{seed}", **options)


def verdict(rival="control", moment="last", run="a0"):
    return api.sql("from verdicts", runs=[run]).filter(rival=rival, moment=moment).row(0, named=True)
