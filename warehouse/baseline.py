"""The count baseline: Kneser-Ney losses, stored once for each sample and the text that was counted."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ..kernels import kneser_ney
from ..kernels.kneser_ney import NONE, ORDER
from .corpus import Corpus
from .counts import count_backward
from .files import fingerprint
from .jobs import HERE, Jobs
from .layout import SCORES, baseline_id
from .relations import probes_of
from .rows import write_rows
from .samples import in_batches, origin_tokens, read_targets
from .store import Artefact, Warehouse

MOST_TARGETS, FEWEST_TARGETS = 1 << 20, 1 << 16  # for one pass over the counts


def add_baseline(warehouse: Warehouse, name: str, text: Corpus, jobs: Jobs = HERE) -> None:
    """Score a run's probes. `text` is what it trained on: its corpus, or blocks of it."""
    run = warehouse.named("runs", name)
    samples = [warehouse.get("samples", id) for id in probes_of(run)]
    score_samples(warehouse, Corpus.of_run(warehouse, name), text, samples, jobs)
    warehouse.give_name("runs", name, run.id, trained_text=text.id)


def score_samples(
    warehouse: Warehouse, corpus: Corpus, text: Corpus, samples: Sequence[Artefact], jobs: Jobs
) -> None:
    ids = {sample.id: baseline_id(text.id, sample.id) for sample in samples}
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


def _grams(corpus: Corpus, sample: Artefact, in_blocks: bool) -> tuple[np.ndarray, np.ndarray]:
    """The idx and the gram of each target but the separators, which the corpus does not hold."""
    targets = read_targets(sample, "place", "depth", "visible", "sequence_pos")
    idx = np.flatnonzero(targets["depth"] >= 0)
    places = targets["place"][idx]
    reach = targets["visible" if in_blocks else "depth"][idx]
    # A row from elsewhere shows a document's start only where something else stands before it.
    starts = targets["sequence_pos"][idx] > targets["visible"][idx] if sample["origin"] == "own" else True
    tokens = origin_tokens(corpus, sample)
    grams = np.empty((len(idx), ORDER), np.int32)
    for back in range(ORDER):
        ids = tokens[np.maximum(places - back, 0)].astype(np.int64)
        is_text = (back <= reach) & (ids >= 0) & (ids < corpus.vocab_size)
        grams[:, back] = np.select([is_text, (back == reach + 1) & starts], [ids, corpus.vocab_size], NONE)
    return idx, grams
