"""Loss rows from anybody's training loop."""

import atexit
import json
import os
from collections import defaultdict
from collections.abc import Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from itertools import groupby
from typing import Any, NamedTuple, Self

import numpy as np

from ...kernels.errors import GramgapError
from ...models.settings import require
from ...warehouse.catalog import writer_lock
from ...warehouse.corpus import SPLITS, Corpus, SplitName
from ...warehouse.counts import count_corpus
from ...warehouse.files import fingerprint
from ...warehouse.foreign import ScoredRows, store_rows
from ...warehouse.runs import RunWriter, corpus_facts
from ...warehouse.store import Warehouse, WarehouseLike, check_name


class _Call(NamedTuple):
    step: int
    table: str
    split: SplitName
    arrays: list[Any]  # inputs, targets, losses, docs


class Recorder:
    """Use it in a `with` block, or call `close()`. Rows are written off your thread.

    `inputs` and `targets` are [batch, length] token ids, each target being the token after its input;
    `losses` are unreduced. `docs` numbers the document of each sequence or target. No context reaches
    back past a `separator`, which is the corpus's unless given. Ranks come from RANK and WORLD_SIZE.
    With `resume`, an unfinished run goes on, and its rows from the first new step on are replaced.
    """

    def __init__(
        self,
        name: str,
        corpus: Corpus | str,
        *,
        order: int = 3,
        separator: int | None = None,
        ignore_index: int = -100,
        config: Mapping[str, Any] | None = None,
        control: str | None = None,
        rank: int | None = None,
        world_size: int | None = None,
        resume: bool = False,
        warehouse: WarehouseLike = None,
    ) -> None:
        self._warehouse = warehouse = Warehouse(warehouse)
        self._corpus = corpus = Corpus.open(warehouse, corpus) if isinstance(corpus, str) else corpus
        self._order, self._ignore_index = order, ignore_index
        self._separator = corpus.artefact["separator"] if separator is None else separator
        self._rank = int(os.environ.get("RANK", 0)) if rank is None else rank
        self._ranks = int(os.environ.get("WORLD_SIZE", 1)) if world_size is None else world_size
        require(
            0 <= self._rank < self._ranks, f"Rank {self._rank} is not one of a world_size of {self._ranks}."
        )
        stated = json.loads(json.dumps(dict(config or {}), default=str))
        id = fingerprint("recorded", corpus.id, name, order, self._separator, self._ranks)
        warehouse.check_free("runs", name, id)
        self._counts, _ = (count_corpus(warehouse, corpus, order, with_target=each) for each in (False, True))
        self._train_checked = False

        tag = self._tag = f"rank{self._rank}"
        require(
            not warehouse.is_locked(writer_lock(id, tag)), f"Another process is recording {name} as {tag}."
        )
        facts = corpus_facts("recorded", corpus, order, stated) | {"state": "running", "ranks": {}}
        record = {"corpus": corpus.name} | ({"control": check_name(control)} if control else {})
        with ExitStack() as held:
            held.enter_context(warehouse.lock(writer_lock(id, tag)))
            run = warehouse.build("runs", id, lambda _: facts, [corpus.artefact])
            require(
                run["state"] != "finished",
                f"{name} is finished. Choose another name, or `gramgap rm {name}`.",
            )
            require(
                resume or not any(file.endswith(f"{tag}.parquet") for file in run["files"]),
                f"{name} already has rows. Pass resume=True to go on with it, or choose another name.",
            )
            warehouse.give_name("runs", name, id, **record)
            self._writer = RunWriter(warehouse, id, tag)
            self._mark("running")
            self._held: ExitStack | None = held.pop_all()
        self._calls: list[_Call] = []
        self._step: int | None = None
        self._rows, self._thread = 0, ThreadPoolExecutor(1)
        self._storing: Future[None] | None = None
        atexit.register(self._end, "interrupted")

    def record(self, step: int, inputs: Any, targets: Any, losses: Any, docs: Any = None) -> None:
        """The online losses of a training batch or micro-batch. They feed the trace, and never a gap."""
        self._add(step, "trace", "train", [inputs, targets, losses, docs])

    def probe(
        self, step: int, split: SplitName, inputs: Any, targets: Any, losses: Any, docs: Any = None
    ) -> None:
        """The losses of a fixed train or val batch under frozen weights. Call it once for each batch."""
        require(split in SPLITS, f'A split is "train" or "val", not {split!r}.')
        self._add(step, "scores", split, [inputs, targets, losses, docs])

    def close(self) -> None:
        """Write what is left. The run is finished once every rank has closed."""
        self._end("finished")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error: type[BaseException] | None, *_: object) -> None:
        self._end("interrupted" if error else "finished")

    def _add(self, step: int, table: str, split: SplitName, arrays: list[Any]) -> None:
        require(self._held is not None, "This Recorder is closed.")
        step, call = int(step), _Call(int(step), table, split, [_copy(each) for each in arrays])
        if split == "train" and not self._train_checked:
            self._checked(call).check_from_train(self._counts, self._separator)
            self._train_checked = True
        if self._step is None:
            self._checked(call)  # a mistake in the call shows at once, and before anything is replaced
            self._writer.forget_from(step)
        elif step != self._step:
            require(step > self._step, f"Steps must not go back: {step:,} came after {self._step:,}.")
            if self._writer.is_due(self._rows) and (
                self._storing is None or self._storing.done() or self._rows > 1 << 24
            ):
                self._hand_over()
        self._step = step
        self._calls.append(call)
        self._rows += int(np.prod(call.arrays[1].shape))

    def _hand_over(self) -> None:
        if self._storing:
            self._storing.result()
        self._storing = self._thread.submit(self._store, self._calls)
        self._calls, self._rows = [], 0

    def _checked(self, call: _Call) -> ScoredRows:
        inputs, targets, losses, docs = map(_numpy, call.arrays)
        try:
            rows = ScoredRows.checked(inputs, targets, losses, self._ignore_index, docs)
            rows.check_values(self._corpus, self._separator)
        except GramgapError as error:
            raise GramgapError(f"Step {call.step:,}: {error}") from error
        return rows

    def _store(self, calls: list[_Call]) -> None:
        """The steps before one with a faulty call are stored all the same."""
        samples: dict[tuple[str, SplitName, int], list[tuple[int, ScoredRows]]] = defaultdict(list)
        try:
            for step, together in groupby(calls, lambda call: call.step):
                for call, rows in [(call, self._checked(call)) for call in together]:
                    # Each probe is a sample, and all these online batches are another.
                    samples[call.table, call.split, step if call.table == "scores" else 0].append(
                        (step, rows)
                    )
        finally:
            for (table, split, _), batches in samples.items():
                self._store_sample(table, split, batches)
            self._writer.flush()

    def _store_sample(self, table: str, split: SplitName, batches: list[tuple[int, ScoredRows]]) -> None:
        scored, units = [rows for _, rows in batches], (self._rank, self._ranks)
        sample = store_rows(self._warehouse, self._corpus, split, scored, self._order, self._separator, units)
        stored = 0
        for step, rows in batches:
            losses = rows.losses[rows.scored].astype(np.float32, copy=False)
            idx = np.arange(stored, stored := stored + len(losses))
            self._writer.add(table, step, {"idx": idx, "loss": losses}, sample)
            if len(losses) and (table == "trace" or split == "val"):
                mean = losses.mean(dtype=np.float64)
                self._writer.add("steps", step, {f"{split}_loss": mean, "weight": len(losses)})

    def _end(self, state: str) -> None:
        held, self._held = self._held, None
        if held is None:
            return
        atexit.unregister(self._end)
        with held, self._thread:
            try:
                if self._storing:
                    self._storing.result()
                self._store(self._calls)  # on this thread, since none can start while Python exits
            except Exception as error:
                self._mark("failed", str(error))
                raise
            self._mark(state)

    def _mark(self, state: str, error: str | None = None) -> None:
        def change(manifest: dict[str, Any]) -> None:
            states = manifest["ranks"] = manifest["ranks"] | {self._tag: state}
            done = list(states.values()) == ["finished"] * self._ranks
            manifest["state"] = "failed" if "failed" in states.values() else "finished" if done else "running"
            manifest["error"] = (error or manifest.get("error")) if manifest["state"] == "failed" else None

        self._writer.amend(change)


def _copy(value: Any) -> Any:
    """A tensor is copied where it is, so that the loop never waits for its device."""
    return value.detach().clone() if hasattr(value, "detach") else None if value is None else np.array(value)


def _numpy(value: Any) -> Any:
    if hasattr(value, "detach"):
        return (value.float() if value.is_floating_point() else value).cpu().numpy()
    return value
