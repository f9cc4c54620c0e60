"""Loss rows from anybody's training loop."""

import atexit
import math
import os
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from numbers import Real
from typing import Any, Self

import numpy as np

from ...kernels.errors import require
from ...warehouse.configs import as_stored
from ...warehouse.corpus import SPLITS, Corpus, SplitName
from ...warehouse.costs import stated_costs
from ...warehouse.files import fingerprint
from ...warehouse.foreign.recording import ONLINE, Call, CallKind, Recording, Written
from ...warehouse.foreign.rows import Marks
from ...warehouse.foreign.storing import finish_without_repeats
from ...warehouse.frequencies import LOOKED_UP_TOGETHER
from ...warehouse.layout import writer_lock
from ...warehouse.relations import naming_rivals
from ...warehouse.runs import RunWriter, corpus_facts
from ...warehouse.store import Warehouse, WarehouseLike
from ..studies.analysis import analyse_run

# In targets. Past either, the loop waits for the earlier ones, which bounds the memory and what a kill loses.
MOST_WAITING = 1 << 20
MOST_UNPUBLISHED = LOOKED_UP_TOGETHER - 2 * MOST_WAITING  # so that the last write joins the same look-up
CALL_TARGETS = 64  # what a call itself weighs


class Recorder:
    """Use it in a `with` block, or call `close()`. Rows are written off your thread.

    `inputs` and `targets` are [batch, length] token ids, each target being the token after its input;
    `losses` are unreduced. `docs` numbers the document of each sequence or target. With `pos`, the index
    in it of each target or of each sequence's first, they are the corpus's own numbers, and the run pairs
    with any other that scored those places. `epoch` is the passes completed at that step.

    No context reaches back past a `separator`, which is the corpus's unless given. `padding` is the id that
    fills out rows, where their targets are not already `ignore_index`. Ranks come from RANK and WORLD_SIZE.
    `memory_keys` are the keys of `config` in which a `control` may differ, where their names do not show it.
    `against` names the runs that are its rivals in `params`, `flops` or `time`.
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
        against: Mapping[str, str] | None = None,
        memory_keys: Sequence[str] = (),
        rank: int | None = None,
        world_size: int | None = None,
        resume: bool = False,
        warehouse: WarehouseLike = None,
    ) -> None:
        self._name = name
        self._warehouse = warehouse = Warehouse(warehouse)
        self._corpus = corpus = Corpus.open(warehouse, corpus)
        separator = corpus.artefact["separator"] if separator is None else separator
        self._rank = int(os.environ.get("RANK", 0)) if rank is None else rank
        self._ranks = int(os.environ.get("WORLD_SIZE", 1)) if world_size is None else world_size
        require(
            0 <= self._rank < self._ranks, f"Rank {self._rank} is not one of a world_size of {self._ranks}."
        )
        stated = as_stored(config)
        id = fingerprint("recorded", corpus.id, name, order, separator, self._ranks)
        warehouse.check_free("runs", name, id)
        rivals = naming_rivals(name, control, against)

        tag = self._tag = f"rank{self._rank}"
        self._writer = RunWriter(warehouse, id, tag)
        self._recording = Recording(self._writer, corpus, order, Marks(ignore_index, separator, padding))
        require(
            not warehouse.is_locked(writer_lock(id, tag)), f"Another process is recording {name} as {tag}."
        )
        facts = corpus_facts("recorded", corpus, order, stated) | {"state": "running", "ranks": {}}
        record: dict[str, Any] = {"corpus": corpus.name} | rivals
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
            self._writer.sweep()
            self._mark("running")
            self._held: ExitStack | None = held.pop_all()
        self._step: int | None = None
        self._kinds_checked: set[CallKind] = set()
        self._calls: list[Call] = []
        self._written: list[Future[Written]] = []
        self._publishing: Future[None] | None = None
        self._waiting = self._unpublished = 0
        self._writing_thread, self._publishing_thread = ThreadPoolExecutor(1), ThreadPoolExecutor(1)
        atexit.register(self._end, "interrupted")

    def record(
        self,
        step: int,
        inputs: Any,
        targets: Any,
        losses: Any,
        docs: Any = None,
        *,
        pos: Any = None,
        epoch: float | None = None,
    ) -> None:
        """The online losses of a training batch or micro-batch. They feed the trace, and never a gap."""
        self._add(step, ONLINE, [inputs, targets, losses, docs, pos], epoch)

    def probe(
        self,
        step: int,
        split: SplitName,
        inputs: Any,
        targets: Any,
        losses: Any,
        docs: Any = None,
        *,
        pos: Any = None,
        epoch: float | None = None,
    ) -> None:
        """The losses of a fixed train or val batch under frozen weights. Call it once for each batch."""
        require(split in SPLITS, f'A split is "train" or "val", not {split!r}.')
        self._add(step, ("scores", split), [inputs, targets, losses, docs, pos], epoch)

    def costs(self, **costs: float) -> None:
        """State any of `parameters`, `active_parameters`, and the whole training's `flops` and `seconds`."""
        self._warehouse.give_name("runs", self._name, self._writer.id, **stated_costs(costs))

    def flush(self) -> None:
        """Wait until every row so far is visible, and safe from a kill. Call it with each checkpoint."""
        require(self._held is not None, "This Recorder is closed.")
        self._write()
        self._publish()
        self._await_publishing()

    def close(self, *, finished: bool = True) -> None:
        """Write what is left. Once every rank has closed, the run is finished and gets its count baseline.

        A run that is not `finished` can be resumed.
        """
        self._end("finished" if finished else "interrupted")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error: type[BaseException] | None, *_: object) -> None:
        self.close(finished=not error)

    def _add(self, step: int, kind: CallKind, arrays: list[Any], epoch: float | None) -> None:
        require(self._held is not None, "This Recorder is closed.")
        step, call = int(step), Call(int(step), kind, [_copy(each) for each in arrays], _passes(epoch))
        if kind not in self._kinds_checked:  # a mistake shows at once, before anything is replaced
            self._recording.check(call)
            self._kinds_checked.add(kind)
        if self._step is None:
            self._writer.forget_from(step)
        elif step != self._step:
            require(step > self._step, f"Steps must not go back: {step:,} came after {self._step:,}.")
            self._between_steps()
        elif self._waiting >= 2 * MOST_WAITING:
            self._write()
        self._step = step
        self._calls.append(call)
        self._waiting += CALL_TARGETS + int(np.prod(np.shape(arrays[1])))

    def _between_steps(self) -> None:
        is_idle = self._publishing is None or self._publishing.done()
        if is_idle:
            self._await_publishing()  # which raises its fault
        is_due = self._unpublished >= MOST_UNPUBLISHED or (is_idle and self._writer.is_due)
        if is_due or self._waiting >= MOST_WAITING:
            self._write()
        if is_due:
            self._publish()

    def _publish(self) -> None:
        self._await_publishing()
        parts, self._written, self._unpublished = self._written, [], 0
        self._publishing = self._publishing_thread.submit(self._recording.publish, map(Future.result, parts))

    def _write(self) -> None:
        if self._written and (fault := self._written[-1].result().fault):
            raise fault.error
        self._written.append(self._writing_thread.submit(self._recording.write, self._calls))
        self._calls, self._waiting, self._unpublished = [], 0, self._unpublished + self._waiting

    def _await_publishing(self) -> None:
        if self._publishing:
            self._publishing.result()

    def _end(self, state: str) -> None:
        held, self._held = self._held, None
        if held is None:
            return
        atexit.unregister(self._end)
        with held, self._writing_thread, self._publishing_thread:
            try:  # on this thread, since none can start while Python exits
                self._await_publishing()
                last = self._recording.write(self._calls)
                self._recording.publish([*map(Future.result, self._written), last])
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


def _passes(epoch: Any) -> float | None:
    if epoch is None:
        return None
    number = epoch.tolist() if hasattr(epoch, "tolist") else epoch
    is_number = isinstance(number, Real) and not isinstance(number, bool)
    require(
        is_number and 0 <= float(number) < math.inf,
        f"An epoch is the passes completed, a finite number from 0 up, not {epoch!r}.",
    )
    return float(number)


def _copy(value: Any) -> Callable[[], Any]:
    """Calling it gives the array. Neither the loop nor the writer waits for a device's later work."""
    if not hasattr(value, "detach"):
        copy = None if value is None else np.array(value)
        return lambda: copy
    from ...models.devices import fetch

    arriving = fetch(value.detach())
    if value.is_floating_point():  # numpy has no bfloat16
        return lambda: arriving().float().numpy()
    return lambda: arriving().numpy()
