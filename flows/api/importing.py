"""Bring in losses that another tool computed."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ...kernels.errors import GramgapError, require
from ...kernels.keys import Packing
from ...warehouse.configs import as_stored, differing
from ...warehouse.corpus import SPLITS, Corpus, SplitName
from ...warehouse.costs import stated_costs
from ...warehouse.counts import count_corpus
from ...warehouse.files import digest, fingerprint
from ...warehouse.foreign.provenance import Provenance
from ...warehouse.foreign.rows import Marks, ScoredRows
from ...warehouse.foreign.storing import first_copies, store_rows
from ...warehouse.frequencies import store_frequencies
from ...warehouse.layout import writer_lock
from ...warehouse.readers.losses import read_loss_probes
from ...warehouse.readers.probe_file import read_probe_file
from ...warehouse.relations import naming_rivals
from ...warehouse.runs import RunWriter, corpus_facts
from ...warehouse.samples import store_sample
from ...warehouse.store import Artefact, Warehouse, WarehouseLike
from ..studies.analysis import analyse_run
from ..studies.training.samples import stream


class ImportedProbe(NamedTuple):
    step: int
    sample: Artefact
    idx: np.ndarray
    losses: np.ndarray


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
    padding: int | None = None,
    control: str | None = None,
    against: Mapping[str, str] | None = None,
    config: Mapping[str, Any] | None = None,
    costs: Mapping[str, float] | None = None,
    warehouse: WarehouseLike = None,
) -> int:
    """Add a file's probes to the run `name`, and say how many targets they hold. A probe is never replaced.

    Parquet and CSV have rows of (step, split, doc, pos, loss). An NPZ file of `inputs`, `targets` and
    `token_losses` needs its `step` and `split`; with `blocks`, its inputs are `c0 .. next SEP` over and over.
    `against`, `config` and `costs` are as for a Recorder: runs whose configs differ only in seed are pooled.
    """
    warehouse, path = Warehouse(warehouse), Path(file)
    corpus = Corpus.open(warehouse, corpus)
    Packing(order, corpus.vocab_size)
    id = fingerprint("imported", corpus.id, name, order)
    warehouse.check_free("runs", name, id)
    record = naming_rivals(name, control, against) | stated_costs(costs or {})
    stated = as_stored(config)
    if path.suffix.lower() == ".npz":
        if step is None or split is None or split not in SPLITS or not 0 <= step < 1 << 31:
            raise GramgapError(
                "A probe file does not say when it was scored. Give its --step, and --split train or val."
            )
        separator = corpus.artefact["separator"] if separator is None else separator
        marks = Marks(ignore_index, separator, padding)
        probes = iter(
            [ImportedProbe(step, *_npz_probe(warehouse, path, corpus, split, order, blocks, marks))]
        )
    else:
        require(
            (step, split, separator, padding, blocks, ignore_index) == (None, None, None, None, False, -100),
            "--step, --split, --blocks, --separator, --padding and --ignore-index are for NPZ files; rows "
            "carry their own.",
        )
        probes = _table_probes(warehouse, path, corpus, order)

    first = next(probes)  # by now the whole file is checked
    facts = corpus_facts("imported", corpus, order, stated) | {"state": "running", "probes": {}}
    with warehouse.lock(writer_lock(id)):
        run = warehouse.build("runs", id, lambda _: facts, [corpus.artefact])
        keys = differing(stated, run["config"]) if stated else []
        require(not keys, f"{name} was imported with another config: it differs in {', '.join(keys)}.")
        targets = _add_probes(RunWriter(warehouse, id), name, chain([first], probes))
        warehouse.give_name("runs", name, id, corpus=corpus.name, **record)
        analyse_run(warehouse, name)
    return targets


def _add_probes(writer: RunWriter, name: str, probes: Iterator[ImportedProbe]) -> int:
    """All of them enter the run at once, or none does."""
    known, targets = dict(writer.run["probes"]), 0
    for step, sample, idx, losses in probes:
        key, ours = f"{sample['split']} probe at step {step}", digest(losses)
        targets += len(losses)
        if key in known:
            their_sample, their_digest = known[key]
            alike = their_sample == sample.id or writer.warehouse.get("samples", their_sample).format == 1
            require(
                alike and their_digest == ours, f"{name} already has another {key}. Choose another --name."
            )
            continue
        known[key] = [sample.id, ours]
        writer.add("scores", step, {"idx": idx, "loss": losses}, sample)
        if sample["split"] == "val":
            writer.add("steps", step, {"val_loss": losses.mean(dtype=np.float64)})
        if writer.is_full:
            writer.spill()
    writer.flush(probes=known, state="finished")
    return targets


def _table_probes(warehouse: Warehouse, path: Path, corpus: Corpus, order: int) -> Iterator[ImportedProbe]:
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
        store_frequencies(warehouse, [sample], order)
        yield ImportedProbe(step, sample, np.arange(len(losses)), losses)


def _npz_probe(
    warehouse: Warehouse,
    path: Path,
    corpus: Corpus,
    split: SplitName,
    order: int,
    blocks: bool,
    marks: Marks,
) -> tuple[Artefact, np.ndarray, np.ndarray]:
    inputs, targets, losses = read_probe_file(path)
    try:
        rows = ScoredRows.checked(inputs, targets, losses, marks)
        if blocks:
            rows = _next_alone(rows, order)
        rows.check_values(corpus)
        require(bool(rows.scored.any()), "It holds no target.")
        pairs = count_corpus(warehouse, corpus, order, with_target=True)
        (rows,) = Provenance(corpus, pairs).placed(split, [rows])
    except GramgapError as error:
        raise GramgapError(f"{path}: {error}") from error
    sample = store_rows(warehouse, corpus, split, [rows])
    store_frequencies(warehouse, [sample], order)
    (first,) = first_copies([sample])
    return sample, np.flatnonzero(first), rows.losses[rows.scored][first].astype(np.float32)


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
    is_block = whole & (starts != ends[0, 0])  # padding may be separators
    scored[:, order - 1 :: size][:, : ends.shape[1]] = is_block
    return replace(rows, scored=scored & rows.scored, separator=int(ends[0, 0]))
