"""Loss rows from anybody's training loop."""

import atexit
import json
import os
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from itertools import groupby
from typing import Any, NamedTuple, Self

import numpy as np

from ...kernels.compiled import cores, on_all_cores
from ...kernels.errors import GramgapError, require
from ...warehouse.corpus import SPLITS, Corpus, SplitName
from ...warehouse.counts import count_both
from ...warehouse.files import fingerprint
from ...warehouse.foreign.provenance import Provenance
from ...warehouse.foreign.rows import Marks, ScoredRows
from ...warehouse.foreign.storing import finish_without_repeats, store_rows
from ...warehouse.layout import writer_lock
from ...warehouse.matching.storing import store_matches
from ...warehouse.relations import check_control
from ...warehouse.runs import RunWriter, corpus_facts
from ...warehouse.store import Artefact, Warehouse, WarehouseLike
from ..studies.analysis import analyse_run

MOST_WAITING = 1 << 21  # targets; past this, the loop waits for the writer, so that memory is bounded
MOST_WRITERS = 4  # one cannot keep up with a GPU
CALL_TARGETS = 64  # what a call itself weighs
MATCHING_SHARE = 0.02  # of the time, at most, for probes that keep changing; the rest are matched at the end

ONLINE: tuple[str, SplitName] = "trace", "train"

Batches = dict[tuple[str, SplitName], list[ScoredRows]]  # one step's, by table and split


class _Call(NamedTuple):
    step: int
    table: str
    split: SplitName
    arrays: list[Callable[[], Any]]  # inputs, targets, losses, docs


class Recorder:
    """Use it in a `with` block, or call `close()`. Rows are written off your thread.

    `inputs` and `targets` are [batch, length] token ids, each target being the token after its input;
    `losses` are unreduced. `docs` numbers the document of each sequence or target. No context reaches
    back past a `separator`, which is the corpus's unless given. `padding` is the id that fills out
    rows, where their targets are not already `ignore_index`. Ranks come from RANK and WORLD_SIZE.
    `memory_keys` are the keys of `config` in which a `control` may differ, where their names do not show it.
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
        padding: int | None = None,
        config: Mapping[str, Any] | None = None,
        control: str | None = None,
        memory_keys: Sequence[str] = (),
        rank: int | None = None,
        world_size: int | None = None,
        resume: bool = False,
        warehouse: WarehouseLike = None,
    ) -> None:
        self._name = name
        self._warehouse = warehouse = Warehouse(warehouse)
        self._corpus = corpus = Corpus.open(warehouse, corpus) if isinstance(corpus, str) else corpus
        separator = corpus.artefact["separator"] if separator is None else separator
        self._order, self._marks = order, Marks(ignore_index, separator, padding)
        self._rank = int(os.environ.get("RANK", 0)) if rank is None else rank
        self._ranks = int(os.environ.get("WORLD_SIZE", 1)) if world_size is None else world_size
        require(
            0 <= self._rank < self._ranks, f"Rank {self._rank} is not one of a world_size of {self._ranks}."
        )
        stated = json.loads(json.dumps(dict(config or {}), default=_plain))
        id = fingerprint("recorded", corpus.id, name, order, separator, self._ranks)
        warehouse.check_free("runs", name, id)
        check_control(name, control)
        self._provenance = Provenance(corpus, count_both(warehouse, corpus, order)[1])

        tag = self._tag = f"rank{self._rank}"
        require(
            not warehouse.is_locked(writer_lock(id, tag)), f"Another process is recording {name} as {tag}."
        )
        facts = corpus_facts("recorded", corpus, order, stated) | {"state": "running", "ranks": {}}
        record: dict[str, Any] = {"corpus": corpus.name} | ({"control": control} if control else {})
        record |= {"memory_keys": list(memory_keys)} if memory_keys else {}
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
        self._kinds_checked: set[tuple[str, SplitName]] = set()
        self._step_is_split = False
        self._unmatched: list[Artefact] = []
        self._matching_due = time.monotonic()
        self._rows, self._thread = 0, ThreadPoolExecutor(1)
        self._storing: Future[None] | None = None
        atexit.register(self._end, "interrupted")

    def record(self, step: int, inputs: Any, targets: Any, losses: Any, docs: Any = None) -> None:
        """The online losses of a training batch or micro-batch. They feed the trace, and never a gap."""
        self._add(step, *ONLINE, [inputs, targets, losses, docs])

    def probe(
        self, step: int, split: SplitName, inputs: Any, targets: Any, losses: Any, docs: Any = None
    ) -> None:
        """The losses of a fixed train or val batch under frozen weights. Call it once for each batch."""
        require(split in SPLITS, f'A split is "train" or "val", not {split!r}.')
        self._add(step, "scores", split, [inputs, targets, losses, docs])

    def close(self) -> None:
        """Write what is left. Once every rank has closed, the run is finished and gets its count baseline."""
        self._end("finished")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error: type[BaseException] | None, *_: object) -> None:
        self._end("interrupted" if error else "finished")

    def _add(self, step: int, table: str, split: SplitName, arrays: list[Any]) -> None:
        require(self._held is not None, "This Recorder is closed.")
        step, call = int(step), _Call(int(step), table, split, [_copy(each) for each in arrays])
        if (table, split) not in self._kinds_checked:  # a mistake shows at once, before anything is replaced
            self._check_online([(step, self._checked(step, [call]))])
            self._kinds_checked.add((table, split))
        if self._step is None:
            self._writer.forget_from(step)
        elif step != self._step:
            require(step > self._step, f"Steps must not go back: {step:,} came after {self._step:,}.")
            idle = self._storing is None or self._storing.done()
            if (
                (idle and self._writer.is_due(self._rows))
                or self._rows >= MOST_WAITING
                or self._step_is_split
            ):
                self._hand_over(ends_step=True)
        elif self._rows >= 2 * MOST_WAITING:
            self._hand_over(ends_step=False)
        self._step = step
        self._calls.append(call)
        self._rows += CALL_TARGETS + int(np.prod(np.shape(arrays[1])))

    def _hand_over(self, ends_step: bool) -> None:
        if self._storing:
            self._storing.result()
        self._storing = self._thread.submit(self._store, self._calls, ends_step)
        self._calls, self._rows, self._step_is_split = [], 0, not ends_step

    def _checked(self, step: int, calls: Iterable[_Call]) -> Batches:
        batches: Batches = defaultdict(list)
        try:
            for call in calls:
                inputs, targets, losses, docs = (each() for each in call.arrays)
                rows = ScoredRows.checked(inputs, targets, losses, self._marks, docs)
                rows.check_values(self._corpus)
                batches[call.table, call.split].append(rows)
            for (table, split), probe in batches.items():
                if table == "scores":
                    probe[:] = self._provenance.placed(split, probe)
        except GramgapError as error:
            raise GramgapError(f"Step {step:,}: {error}") from error
        return batches

    def _check_online(self, steps: list[tuple[int, Batches]]) -> None:
        """Many steps share one reading of the counts. Those from a faulty one on are taken off the list."""
        online = [(at, rows) for at, (_, batches) in enumerate(steps) for rows in batches.get(ONLINE, ())]
        if faults := self._provenance.not_from_train([rows for _, rows in online]):
            at = online[min(faults)][0]
            step = steps[at][0]
            del steps[at:]
            raise GramgapError(f"Step {step:,}: {faults[min(faults)]}")

    def _store(self, calls: list[_Call], ends_step: bool = True) -> None:
        """The steps before one with a faulty call are stored all the same."""
        steps: list[tuple[int, Batches]] = []
        with ExitStack() as whatever_happens:
            whatever_happens.callback(self._store_steps, steps, ends_step)
            whatever_happens.callback(self._check_online, steps)
            for step, together in groupby(calls, lambda call: call.step):
                steps.append((step, self._checked(step, together)))

    def _store_steps(self, steps: list[tuple[int, Batches]], ends_step: bool) -> None:
        """Each probe is a sample. The online batches are one too, or a few where cores are spare."""
        online = [(step, rows) for step, batches in steps for rows in batches.get(ONLINE, ())]
        targets = sum(rows.targets.size for _, rows in online)
        shares = max(
            1, min(MOST_WRITERS, cores() // 2, targets // (MOST_WAITING // MOST_WRITERS), len(online))
        )
        parts = [
            online[len(online) * at // shares : len(online) * (at + 1) // shares]
            for at in range(shares if online else 0)
        ]
        for part, sample in zip(parts, on_all_cores(partial(self._sample, "train"), parts), strict=True):
            self._add_losses(*ONLINE, part, sample)
        for step, batches in steps:
            for split in SPLITS:
                if probe := [(step, rows) for rows in batches.get(("scores", split), ())]:
                    self._unmatched.append(self._sample(split, probe))
                    self._add_losses("scores", split, probe, self._unmatched[-1])
        self._match_if_due()
        if ends_step:
            self._writer.flush()
        else:
            self._writer.spill()

    def _match_if_due(self) -> None:
        """Each new probe takes a pass over train, which many can share."""
        if (began := time.monotonic()) >= self._matching_due:
            store_matches(self._warehouse, self._corpus, self._unmatched)
            self._unmatched, self._matching_due = [], began + (time.monotonic() - began) / MATCHING_SHARE

    def _sample(self, split: SplitName, batches: list[tuple[int, ScoredRows]]) -> Artefact:
        return store_rows(self._warehouse, self._corpus, split, [rows for _, rows in batches], self._order)

    def _add_losses(
        self, table: str, split: SplitName, batches: list[tuple[int, ScoredRows]], sample: Artefact
    ) -> None:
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
        states: dict[str, str] = {}

        def change(manifest: dict[str, Any]) -> None:
            states.update(manifest["ranks"] | {self._tag: state})
            failed = "failed" in states.values()
            error_now = (error or manifest.get("error")) if failed else None
            manifest.update(ranks=states, state="failed" if failed else "running", error=error_now)

        self._writer.amend(change)
        if list(states.values()) == ["finished"] * self._ranks:
            finish_without_repeats(self._writer)
            analyse_run(self._warehouse, self._name)


def _plain(value: Any) -> Any:
    """A config's value as JSON can hold it."""
    return value.tolist() if hasattr(value, "tolist") else str(value)


def _copy(value: Any) -> Callable[[], Any]:
    """Calling it gives the array. Neither the loop nor the writer waits for a device's later work."""
    if not hasattr(value, "detach"):
        copy = None if value is None else np.array(value)
        return lambda: copy
    from ...models.devices import fetch

    arriving = fetch(value.detach().float() if value.is_floating_point() else value.detach())
    return lambda: arriving().numpy()
