"""One rank's rows of a recorded run, stored in two stages.

Writing takes time in proportion to the rows, and frees their memory. Publishing reads the corpus's counts,
however few the rows are, so many writes share one. Readers see only what is published.
"""

import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

from ...kernels.errors import GramgapError, require
from ..corpus import Corpus, SplitName
from ..counts import count_both
from ..frequencies import store_frequencies
from ..matching.storing import store_matches
from ..rows import Columns
from ..runs import RunWriter, Waiting
from ..store import Artefact
from .locating import located
from .provenance import Provenance, some_grams
from .rows import Marks, ScoredRows
from .storing import once_each, store_rows

MATCHING_SHARE = 0.02  # of the time, at most, for probes that keep changing; the rest are matched at the end

CallKind = tuple[str, SplitName]  # a table and a split
ONLINE: CallKind = "trace", "train"


class Call(NamedTuple):
    step: int
    kind: CallKind
    arrays: list[Callable[[], Any]]  # inputs, targets, losses, docs, pos
    epoch: float | None


class Fault(NamedTuple):
    step: int  # the first that cannot be kept
    error: Exception


@dataclass
class Written:
    """What some calls left on disk, and what publishing them still needs."""

    files: dict[str, Any] = field(default_factory=dict)
    means: list[tuple[int, Columns]] = field(default_factory=list)  # by step: rows of `steps`
    grams: list[tuple[int, np.ndarray]] = field(default_factory=list)  # by step: some of each online batch
    fault: Fault | None = None

    @contextmanager
    def noting_fault(self, step: int) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self.fault = Fault(step, error)


class Recording:
    """One thread may write while another publishes."""

    def __init__(self, writer: RunWriter, corpus: Corpus, order: int, marks: Marks) -> None:
        self._writer, self._warehouse = writer, writer.warehouse
        self._corpus, self._order, self._marks = corpus, order, marks
        self._provenance = Provenance(corpus, count_both(self._warehouse, corpus, order)[1])
        self._gives_pos: dict[CallKind, bool] = {}
        self._unmatched: list[Artefact] = []
        self._matching_due = time.monotonic()

    def check(self, call: Call) -> None:
        """Of the first call of a kind: raise now whatever writing and publishing it would."""
        online = self._checked(call.step, [call]).get(ONLINE, [])
        if fault := self._not_from_train(self._grams([(call.step, rows) for rows in online])):
            raise fault.error
        self._gives_pos[call.kind] = call.arrays[-1]() is not None

    def write(self, calls: Sequence[Call]) -> Written:
        """It raises nothing, so that the steps before a faulty one can be published all the same."""
        written, online, chunks = Written(), [], defaultdict(list)
        if not calls:
            return written
        for step, together in groupby(calls, lambda call: call.step):
            together = list(together)
            with written.noting_fault(step):
                batches = self._checked(step, together)
                online += [(step, rows) for rows in batches.pop(ONLINE, ())]
                for kind, probe in batches.items():
                    self._add_sample(written, chunks, kind, [(step, rows) for rows in probe])
                if epochs := [call.epoch for call in together if call.epoch is not None]:
                    written.means.append((step, {"epoch": max(epochs)}))
            if written.fault:
                break
        with written.noting_fault(calls[0].step):
            if online:
                self._add_sample(written, chunks, ONLINE, online)
                written.grams = self._grams(online)
            written.files = self._writer.write_aside(chunks)
        return written

    def publish(self, parts: Iterable[Written]) -> None:
        """Parts that end with a whole step. It keeps the steps before the first fault, and then raises it."""
        parts = list(parts)
        faults = [part.fault for part in parts]
        faults.append(self._not_from_train([each for part in parts for each in part.grams]))
        files = [file for part in parts for file in part.files.values()]
        samples = {file["sample"]: self._warehouse.get("samples", file["sample"]) for file in files}
        store_frequencies(self._warehouse, [*samples.values()], self._order)
        self._unmatched += [samples[file["sample"]] for file in files if file["table"] == "scores"]
        self._match_if_due()
        for part in parts:
            self._writer.adopt(part.files)
            for step, means in part.means:
                self._writer.add("steps", step, means)
        self._writer.flush()
        if fault := min(filter(None, faults), key=lambda fault: fault.step, default=None):
            self._writer.forget_from(fault.step)
            raise fault.error

    def _checked(self, step: int, calls: Iterable[Call]) -> dict[CallKind, list[ScoredRows]]:
        batches: dict[CallKind, list[ScoredRows]] = defaultdict(list)
        try:
            for call in calls:
                batches[call.kind].append(self._rows_of(call))
            for (table, split), probe in batches.items():
                if table == "scores":
                    probe[:] = once_each(probe) if probe[0].located else self._provenance.placed(split, probe)
        except GramgapError as error:
            raise GramgapError(f"Step {step:,}: {error}") from error
        return batches

    def _rows_of(self, call: Call) -> ScoredRows:
        inputs, targets, losses, docs, pos = (each() for each in call.arrays)
        gives_pos = pos is not None
        require(
            self._gives_pos.get(call.kind, gives_pos) == gives_pos,
            f"Give pos= with every {'online' if call.kind == ONLINE else call.kind[1]} batch, or with none.",
        )
        rows = ScoredRows.checked(inputs, targets, losses, self._marks, None if gives_pos else docs)
        rows.check_values(self._corpus)
        return located(rows, self._corpus, call.kind[1], docs, pos) if gives_pos else rows

    def _grams(self, online: Sequence[tuple[int, ScoredRows]]) -> list[tuple[int, np.ndarray]]:
        """Located rows need no such check: each of their targets was found in train."""
        return [(step, some_grams(rows, self._order)) for step, rows in online if not rows.located]

    def _not_from_train(self, grams: Sequence[tuple[int, np.ndarray]]) -> Fault | None:
        if not (reasons := self._provenance.not_from_train([each for _, each in grams])):
            return None
        step = grams[min(reasons)][0]
        return Fault(step, GramgapError(f"Step {step:,}: {reasons[min(reasons)]}"))

    def _add_sample(
        self, written: Written, chunks: Waiting, kind: CallKind, batches: list[tuple[int, ScoredRows]]
    ) -> None:
        """The losses join those of other steps on the same sample, so that they share a file."""
        (table, split), stored = kind, 0
        sample = store_rows(self._warehouse, self._corpus, split, [rows for _, rows in batches])
        for step, rows in batches:
            losses = rows.losses[rows.stored].astype(np.float32, copy=False)
            idx = stored + np.arange(len(losses))
            stored += len(idx)
            chunks[table, sample.id].append({"step": step, "idx": idx, "loss": losses})
            # The train loss is the loop's own, so it has the separators that located rows do not store.
            has_more = kind == ONLINE and rows.located is not None
            averaged = rows.losses[rows.scored].astype(np.float32, copy=False) if has_more else losses
            if len(averaged) and (kind == ONLINE or split == "val"):
                mean = averaged.mean(dtype=np.float64)
                written.means.append((step, {f"{split}_loss": mean, "weight": len(averaged)}))

    def _match_if_due(self) -> None:
        """Each new probe takes a pass over train, which many can share."""
        if (began := time.monotonic()) >= self._matching_due:
            store_matches(self._warehouse, self._corpus, self._unmatched)
            self._unmatched = []
            self._matching_due = began + (time.monotonic() - began) / MATCHING_SHARE
