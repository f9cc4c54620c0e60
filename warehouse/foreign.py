"""Rows of tokens that someone else's code scored, as samples that hold their own contexts."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..kernels.errors import GramgapError
from .corpus import Corpus, SplitName
from .counts import StoredCounts
from .samples import store_frequencies, store_sample
from .store import Artefact, Warehouse


@dataclass(frozen=True)
class ScoredRows:
    """Arrays of [sequences, length]. `targets[b, t]` is the token that follows `inputs[b, t]`."""

    inputs: np.ndarray
    targets: np.ndarray
    losses: np.ndarray
    scored: np.ndarray
    docs: np.ndarray | None = None

    @classmethod
    def checked(
        cls, inputs: Any, targets: Any, losses: Any, ignore_index: int, docs: Any = None
    ) -> "ScoredRows":
        inputs, targets, losses = np.atleast_2d(inputs, targets, losses)
        if inputs.ndim != 2 or inputs.shape != targets.shape or losses.size != targets.size:
            raise GramgapError(
                f"Inputs of {list(inputs.shape)}, targets of {list(targets.shape)} and losses of "
                f"{list(losses.shape)} "
                'do not match. Give [batch, length] of each, with the losses unreduced (reduction="none").'
            )
        if {inputs.dtype.kind, targets.dtype.kind} - {"i", "u"} or losses.dtype.kind != "f":
            raise GramgapError("Inputs and targets must be integer token ids, and losses must be floats.")
        if losses.ndim == 2 and len(losses) > 1 and losses.shape[1] > 1 and losses.shape != targets.shape:
            raise GramgapError(
                f"Losses of {list(losses.shape)} are not laid out like targets of {list(targets.shape)}."
            )
        if docs is not None:
            if np.size(docs) not in (len(targets), targets.size) or np.min(docs) < 0:
                raise GramgapError("Give a document number, from 0 up, for each sequence or for each target.")
            docs = np.broadcast_to(np.reshape(docs, (len(targets), -1)), targets.shape)
        scored = targets != ignore_index
        if (wrong := scored[:, :-1] & (targets[:, :-1] != inputs[:, 1:])).sum() > scored.sum() / 2:
            row, column = np.argwhere(wrong)[0]
            raise GramgapError(
                f"Each target must be the token after its input, but in sequence {row} target {column} is "
                f"not input {column + 1}. With unshifted labels, pass inputs[:, :-1] and labels[:, 1:]."
            )
        return cls(inputs, targets, losses.reshape(targets.shape), scored, docs)

    def check_values(self, corpus: Corpus, separator: int | None) -> None:
        if not np.isfinite(self.losses).all(where=self.scored):
            row, column = np.argwhere(self.scored & ~np.isfinite(self.losses))[0]
            raise GramgapError(f"The loss of target {column} in sequence {row} is not a number.")
        unknown = (
            self.scored
            & ((self.targets < 0) | (self.targets >= corpus.vocab_size))
            & (self.targets != separator)
        )
        if unknown.any():
            row, column = np.argwhere(unknown)[0]
            raise GramgapError(
                f"Target {column} in sequence {row} is {self.targets[row, column]}, which is no token of "
                f"{corpus.name} (0 to {corpus.vocab_size - 1:,}). Name the separator and the ignore index, "
                "or ingest with this tokenizer."
            )

    def depth(self, separator: int | None) -> np.ndarray:
        """How many tokens of each target's document stand before it in its row."""
        column = np.arange(self.inputs.shape[1], dtype=np.int32)
        outside = self.inputs == separator if separator is not None else np.zeros(self.inputs.shape, bool)
        if self.docs is not None:  # where the document changes, the input belongs to the one before
            outside |= np.diff(self.docs, axis=1, prepend=self.docs[:, :1]) != 0
        return column - np.maximum.accumulate(np.where(outside, column, -1), axis=1)

    def check_from_train(self, counts: StoredCounts, separator: int | None) -> None:
        """Every context of real train text was counted, but for a few at borders that nobody named."""
        whole = self.scored & (self.targets != separator) & (self.depth(separator) >= counts.packing.order)
        r = counts.lookup(self.inputs.ravel(), np.flatnonzero(whole) + 1)
        if len(r) >= 50 and (share := (r == 0).mean()) > 0.2:
            raise GramgapError(
                f"These are not train rows of this corpus: {share:.0%} of their contexts never occur in its "
                "train split. Check the split, the tokenizer, the separator and the block layout."
            )


def store_rows(
    warehouse: Warehouse,
    corpus: Corpus,
    split: SplitName,
    batches: Sequence[ScoredRows],
    order: int,
    separator: int | None,
    units: tuple[int, int] = (0, 1),
) -> Artefact:
    """Without documents, sequence i is unit `first + i * stride`, so that no two ranks share one."""
    chunks, place, sequence, (first, stride) = [], 0, 0, units
    for rows in batches:
        count, length = rows.inputs.shape
        depth, at = rows.depth(separator), np.flatnonzero(rows.scored)
        row, visible, target = at // length, depth.ravel()[at], rows.targets.ravel()[at]
        doc = None if rows.docs is None else rows.docs.ravel()[at]
        chunks.append(
            {
                "place": place + at + row + 1,  # a stored row is its inputs, then its last target
                "visible": visible,
                "depth": np.where(target == separator, -1, visible),
                "target": target,
                "doc": doc,
                "unit": first + (sequence + row) * stride if doc is None else doc,
            }
        )
        place, sequence = place + count * (length + 1), sequence + count
    if len({rows.docs is None for rows in batches}) > 1:
        raise GramgapError("Give document numbers with every batch, or with none.")

    tokens = np.concatenate(
        [np.column_stack([rows.inputs, rows.targets[:, -1]]).ravel() for rows in batches]
    ).astype(np.int32)
    digest = hashlib.sha256(tokens.data)
    for chunk in chunks:
        for name in "place", "depth", "target", "unit":
            digest.update(
                chunk[name].astype(np.int64 if name in ("place", "unit") else np.int32, copy=False).data
            )
    unit = "sequence" if batches[0].docs is None else "document"
    sample = store_sample(
        warehouse, corpus, split, [digest.hexdigest(), unit], chunks, origin=tokens, unit=unit
    )
    store_frequencies(warehouse, sample, order)
    return sample
