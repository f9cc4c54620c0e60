"""A run's count baseline as a run of its own, `RUN-counts`, which every view can read."""

from collections.abc import Sequence

import numpy as np
import pyarrow.parquet as pq

from ..kernels.kneser_ney import ORDER
from .catalog import Catalog
from .corpus import SPLITS, Corpus
from .files import fingerprint
from .foreign.storing import first_copies
from .layout import SCORES
from .removal import plan_removal
from .runs import corpus_facts, writing_run
from .samples import read_targets
from .store import LONGEST_NAME, Artefact, Warehouse

CONFIG = {"smoothing": "interpolated modified Kneser-Ney", "tokens": ORDER}


def name_baseline(warehouse: Warehouse, name: str) -> None:
    run = warehouse.named("runs", name)
    corpus = Corpus.of_run(warehouse, name)
    if not (scored := Catalog(warehouse, [name]).baseline(name)):
        return
    samples = [warehouse.get("samples", each["sample"]) for each in scored]
    id = fingerprint("baseline", [each.id for each in scored], run["order"])
    facts = corpus_facts("counts", corpus, run["order"], CONFIG)
    with writing_run(warehouse, id, facts, [corpus.artefact, *samples, *scored]) as writer:
        if writer and not writer.run["files"]:  # all are written at once, so a run has all or none
            for sample, losses, is_new in zip(samples, scored, _new_targets(samples), strict=True):
                rows = pq.ParquetFile(losses.path(SCORES)).read(["idx", "loss"])
                idx, loss = (column.to_numpy() for column in rows.columns)
                writer.add("scores", 0, {"idx": idx[is_new[idx]], "loss": loss[is_new[idx]]}, sample)
            writer.add("steps", 0, {})
    with warehouse.lock(f"naming-{fingerprint(name)}"):
        counts = _free_name(warehouse, name, id)
        warehouse.give_name("runs", counts, id, corpus=corpus.name, baseline_of=name)
        warehouse.give_name("runs", name, run.id, counts=counts)


def _free_name(warehouse: Warehouse, run: str, id: str) -> str:
    """`RUN-counts`, unless that is too long or another run's. A baseline of fewer probes makes way."""
    name = f"{run}-counts"
    other = f"{run[:40]}-counts-{fingerprint(run)[:6]}"
    if len(name.encode()) > LONGEST_NAME or (
        warehouse.has_name("runs", name) and warehouse.record("runs", name).get("baseline_of") != run
    ):
        name = other
    if warehouse.has_name("runs", name) and warehouse.record("runs", name)["id"] != id:
        plan_removal(warehouse, [name], "runs").carry_out()
    return name


def _new_targets(samples: Sequence[Artefact]) -> list[np.ndarray]:
    """For each sample, by idx: whether a target is one that no earlier rank or step has probed."""
    is_new = {}
    for split in SPLITS:
        ours = [sample for sample in samples if sample["split"] == split]
        if rows := [sample for sample in ours if sample["origin"] == "own" and sample.format > 1]:
            is_new |= dict(zip([sample.id for sample in rows], first_copies(rows), strict=True))
        probed = np.empty(0, np.int64)
        for sample in (sample for sample in ours if sample.id not in is_new):
            places = read_targets(sample, "place")["place"]
            is_new[sample.id] = ~np.isin(places, probed)
            probed = probed if sample["origin"] == "own" else np.union1d(probed, places)
    return [is_new[sample.id] for sample in samples]
