"""The count baseline: Kneser-Ney losses, stored once for a sample, and gathered into the run `RUN-counts`."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.parquet as pq

from ..kernels import kneser_ney
from ..kernels.kneser_ney import NONE, ORDER
from .corpus import SPLITS, Corpus
from .counts import count_backward
from .files import fingerprint
from .foreign.storing import first_copies
from .jobs import HERE, Jobs
from .layout import SCORES
from .relations import probes_of
from .removal import plan_removal
from .rows import write_rows
from .runs import corpus_facts, writing_run
from .samples import in_batches, origin_tokens, read_targets
from .store import LONGEST_NAME, Artefact, Warehouse

REVISION = 1  # of the losses that the same text gives
CONFIG = {"smoothing": "interpolated modified Kneser-Ney", "tokens": ORDER}
MOST_TARGETS, FEWEST_TARGETS = 1 << 20, 1 << 16  # for one pass over the counts


def add_baseline(warehouse: Warehouse, name: str, text: Corpus, jobs: Jobs = HERE) -> None:
    """Give a run its baseline on its own probes. `text` is what it trained on: its corpus, or blocks."""
    run, corpus = warehouse.named("runs", name), Corpus.of_run(warehouse, name)
    if not (samples := [warehouse.get("samples", id) for id in probes_of(run)]):
        return
    scored = _score_samples(warehouse, corpus, text, samples, jobs)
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
    name, other = f"{run}-counts", f"{run[:40]}-counts-{fingerprint(run)[:6]}"
    if len(name.encode()) > LONGEST_NAME or (
        warehouse.has_name("runs", name) and warehouse.record("runs", name).get("baseline_of") != run
    ):
        name = other
    if warehouse.has_name("runs", name) and warehouse.record("runs", name)["id"] != id:
        plan_removal(warehouse, [name], "runs").carry_out()
    return name


def _score_samples(
    warehouse: Warehouse, corpus: Corpus, text: Corpus, samples: Sequence[Artefact], jobs: Jobs
) -> list[Artefact]:
    ids = {sample.id: fingerprint("kneser-ney", REVISION, text.id, sample.id) for sample in samples}
    at_once = min(max(jobs.budget // kneser_ney.BYTES_PER_TARGET, FEWEST_TARGETS), MOST_TARGETS)

    def write(sample: Artefact, idx: np.ndarray, losses: np.ndarray, folder: Path) -> dict[str, Any]:
        write_rows(folder / SCORES, "scores", [{"step": 0, "idx": idx, "loss": losses}])
        return {"sample": sample.id, "text": text.id}

    with warehouse.lock(f"scoring-{fingerprint(ids)}"):
        missing = [sample for sample in samples if not warehouse.has("baselines", ids[sample.id])]
        for batch in in_batches(missing, at_once):
            counts = count_backward(warehouse, text, ORDER - 1, jobs)
            idx, grams = zip(*(_grams(corpus, sample, text.id != corpus.id) for sample in batch), strict=True)
            sizes, grams = [len(each) for each in idx], np.concatenate(grams)
            left_out = np.repeat([sample["split"] == "train" for sample in batch], sizes)
            losses = np.empty(len(grams), np.float32)
            for some in (slice(start, start + at_once) for start in range(0, len(grams), at_once)):
                losses[some] = kneser_ney.losses(grams[some], left_out[some], counts.parts(), text.vocab_size)
            for sample, ours, loss in zip(batch, idx, np.split(losses, np.cumsum(sizes)[:-1]), strict=True):
                needs = [sample, text.artefact]
                warehouse.build("baselines", ids[sample.id], partial(write, sample, ours, loss), needs)
    return [warehouse.get("baselines", ids[sample.id]) for sample in samples]


def _grams(corpus: Corpus, sample: Artefact, in_blocks: bool) -> tuple[np.ndarray, np.ndarray]:
    """The idx and the gram of each target but the separators, which the corpus does not hold."""
    targets = read_targets(sample, "place", "depth", "visible", "sequence_pos")
    idx = np.flatnonzero(targets["depth"] >= 0)
    places, reach = targets["place"][idx], targets["visible" if in_blocks else "depth"][idx]
    # A row from elsewhere shows a document's start only where something else stands before it.
    starts = targets["sequence_pos"][idx] > targets["visible"][idx] if sample["origin"] == "own" else True
    tokens, grams = origin_tokens(corpus, sample), np.empty((len(idx), ORDER), np.int32)
    for back in range(ORDER):
        ids = tokens[np.maximum(places - back, 0)].astype(np.int64)
        is_text = (back <= reach) & (ids >= 0) & (ids < corpus.vocab_size)
        grams[:, back] = np.select([is_text, (back == reach + 1) & starts], [ids, corpus.vocab_size], NONE)
    return idx, grams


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
