"""Bring in losses that another tool computed."""

import hashlib
import os
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from ...kernels.errors import GramgapError
from ...kernels.keys import Packing
from ...models.settings import require
from ...warehouse.catalog import writer_lock
from ...warehouse.corpus import SPLITS, Corpus, SplitName
from ...warehouse.counts import count_corpus
from ...warehouse.files import fingerprint
from ...warehouse.foreign import ScoredRows, store_rows
from ...warehouse.readers.losses import read_loss_probes
from ...warehouse.readers.probe_file import read_probe_file
from ...warehouse.runs import RunWriter, corpus_facts
from ...warehouse.samples import store_frequencies, store_sample
from ...warehouse.store import Artefact, Warehouse, WarehouseLike, check_name
from ..training.samples import digest, stream

Probe = tuple[int, Artefact, np.ndarray]  # the step, the sample and its losses


def import_losses(
    file: str | os.PathLike[str],
    corpus: Corpus | str,
    name: str,
    *,
    step: int | None = None,
    split: SplitName | None = None,
    blocks: bool = False,
    order: int = 3,
    separator: int | None = None,
    ignore_index: int = -100,
    control: str | None = None,
    warehouse: WarehouseLike = None,
) -> int:
    """Add a file's probes to the run `name`, and say how many targets they hold. A probe is never replaced.

    Parquet and CSV have rows of (step, split, doc, pos, loss). An NPZ file of `inputs`, `targets` and
    `token_losses` needs its `step` and `split`; with `blocks`, its inputs are `c0 .. next SEP` over and over.
    """
    warehouse, path = Warehouse(warehouse), Path(file)
    corpus = Corpus.open(warehouse, corpus) if isinstance(corpus, str) else corpus
    Packing(order, corpus.vocab_size)
    id = fingerprint("imported", corpus.id, name, order)
    warehouse.check_free("runs", name, id)
    said = {"control": check_name(control)} if control else {}
    if path.suffix.lower() == ".npz":
        if step is None or split is None or split not in SPLITS or not 0 <= step < 1 << 31:
            raise GramgapError(
                "A probe file does not say when it was scored. Give its --step, and --split train or val."
            )
        separator = corpus.artefact["separator"] if separator is None else separator
        probes = [(step, *_npz_probe(warehouse, path, corpus, split, order, blocks, separator, ignore_index))]
    else:
        only_npz = (step, split, separator, blocks, ignore_index) == (None, None, None, False, -100)
        require(
            only_npz,
            "--step, --split, --blocks, --separator and --ignore-index are for NPZ files; rows "
            "carry their own.",
        )
        probes = list(_table_probes(warehouse, path, corpus, order))

    facts = corpus_facts("imported", corpus, order, {}) | {"state": "running", "probes": {}}
    with warehouse.lock(writer_lock(id)):
        run = warehouse.build("runs", id, lambda _: facts, [corpus.artefact])
        writer, known = RunWriter(warehouse, id), dict(run["probes"])
        for at, sample, losses in probes:
            key, content = (
                f"{sample['split']} probe at step {at}",
                [sample.id, hashlib.sha256(losses.data).hexdigest()],
            )
            require(
                known.get(key, content) == content,
                f"{name} already has another {key}. Choose another --name.",
            )
            if key not in known:
                known[key] = content
                writer.add("scores", at, {"idx": np.arange(len(losses)), "loss": losses}, sample)
                if sample["split"] == "val":
                    writer.add("steps", at, {"val_loss": losses.mean(dtype=np.float64)})
        writer.flush(probes=known, state="finished")
        warehouse.give_name("runs", name, id, corpus=corpus.name, **said)
    return sum(len(losses) for _, _, losses in probes)


def _table_probes(warehouse: Warehouse, path: Path, corpus: Corpus, order: int) -> Iterator[Probe]:
    for step, split, place, visible, losses in read_loss_probes(path, corpus):
        tokens = stream(corpus, split)
        targets = {
            "place": place,
            "depth": tokens.depth(place),
            "target": tokens.tokens[place],
            "visible": visible,
        }
        sample = store_sample(
            warehouse, corpus, split, [digest(place), visible is not None and digest(visible)], [targets]
        )
        store_frequencies(warehouse, sample, order)
        yield step, sample, losses


def _npz_probe(
    warehouse: Warehouse,
    path: Path,
    corpus: Corpus,
    split: SplitName,
    order: int,
    blocks: bool,
    separator: int | None,
    ignore_index: int,
) -> tuple[Artefact, np.ndarray]:
    inputs, targets, losses = read_probe_file(path)
    try:
        rows = ScoredRows.checked(inputs, targets, losses, ignore_index)
        if blocks:
            rows, separator = _next_alone(rows, order), int(rows.targets[0, order])
        rows.check_values(corpus, separator)
        require(bool(rows.scored.any()), "It holds no target.")
        if split == "train":
            rows.check_from_train(count_corpus(warehouse, corpus, order), separator)
    except GramgapError as error:
        raise GramgapError(f"{path}: {error}") from error
    sample = store_rows(warehouse, corpus, split, [rows], order, separator)
    return sample, rows.losses[rows.scored].astype(np.float32)


def _next_alone(rows: ScoredRows, order: int) -> ScoredRows:
    """Keep the target `next` of each block that its separator shows to be whole."""
    size = order + 2
    ends = rows.targets[:, order::size]  # the target of the input `next` is the separator
    require(ends.size > 0, f"Its rows are shorter than one block of {size}.")
    whole = ends == ends[0, 0]
    after = np.arange(rows.targets.shape[1]) >= size * (whole.sum(1, keepdims=True) + 1) - 1
    padded = (rows.targets == rows.targets[:, -1:]) & (rows.inputs == rows.inputs[:, -1:])
    if (
        (np.logical_and.accumulate(whole, axis=1) != whole).any()
        or whole.mean() <= 0.5
        or not padded[:, 1:][after[:, :-1]].all()
    ):
        raise GramgapError(
            f"Its rows are not blocks of {order} context tokens, the next token and a separator. "
            "Check --order."
        )
    starts = rows.inputs[:, ::size][:, : ends.shape[1]]
    scored = np.zeros_like(rows.scored)
    scored[:, order - 1 :: size][:, : ends.shape[1]] = whole & (
        starts != ends[0, 0]
    )  # padding may be separators
    return replace(rows, scored=scored & rows.scored)
