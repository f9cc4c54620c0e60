"""A Recorder for transformers' Trainer."""

import time
import warnings
from collections.abc import Callable, Mapping
from typing import Any

import torch

from ...kernels.errors import GramgapError, require
from ...models.foreign import Foreign
from ...models.seeding import drawing_from
from ...warehouse.corpus import Corpus, SplitName
from ...warehouse.costs import stated_costs
from ..studies.hf_trainer.facts import config_of, costs_of
from ..studies.hf_trainer.probes import check_examples, probe_batches
from ..studies.hf_trainer.rows import IGNORED, TrainerRows, marks_padding, rows_of
from .recorder import Recorder

try:
    from transformers import EarlyStoppingCallback, TrainerCallback
except ImportError as error:
    raise GramgapError(
        "RecorderCallback needs the `hf` extra. In the clone, run: pip install '.[hf]'"
    ) from error


class RecorderCallback(TrainerCallback):
    """`trainer.add_callback(RecorderCallback(trainer, name, corpus))` records what `trainer.train()` does.

    A probe is so many `examples` of each split, from the Trainer's datasets unless `train` or `val` gives
    others. It is scored `every` so many steps, or else whenever the Trainer evaluates, and at the end.
    `trace` records the online losses. `config` and `costs` add to what the Trainer knows, or replace it.
    Any other keyword, such as `control`, `against` or `separator`, is the Recorder's.
    """

    def __init__(
        self,
        trainer: Any,
        name: str,
        corpus: Corpus | str,
        *,
        every: int | None = None,
        examples: int = 512,
        train: Any = None,
        val: Any = None,
        trace: bool = True,
        config: Mapping[str, Any] | None = None,
        costs: Mapping[str, float] | None = None,
        resume: bool = False,
        **options: Any,
    ) -> None:
        require(
            hasattr(trainer, "compute_loss"),
            "Give the Trainer first: RecorderCallback(trainer, name, corpus).",
        )
        for key, number in ("every", 1 if every is None else every), ("examples", examples):
            require(
                isinstance(number, int) and number > 0, f"{key}= is a whole number from 1 up, not {number!r}."
            )
        self._datasets: dict[SplitName, Any] = {
            "train": trainer.train_dataset if train is None else train,
            "val": trainer.eval_dataset if val is None else val,
        }
        for split, dataset in self._datasets.items():
            check_examples(dataset, split)
        self._trainer, self._name, self._corpus, self._options = trainer, name, corpus, options
        self._every, self._examples, self._trace, self._resume = every, examples, trace, resume
        self._config = dict(config or {})
        self._costs = stated_costs(costs or {})
        self._compute_loss: Callable[..., Any] = trainer.compute_loss
        self._train: Callable[..., Any] = trainer.train
        self._recorder: Recorder | None = None
        self._probes: dict[SplitName, list[Any]] = {}
        self._micro_batches: list[TrainerRows] = []
        self._probed_at: int | None = None
        self._step_seconds: list[float] = []
        self._step_began = 0.0
        # No event shows a callback a batch or an exception, so it stands in for the two methods that do.
        trainer.compute_loss, trainer.train = self._compute_and_record_loss, self._train_and_stop

    def finish(self) -> None:
        """On every rank: finish a run that stopped early, and is not to be resumed."""
        self._open(resume=True).close()
        self._trainer.accelerator.wait_for_everyone()

    def on_train_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        is_retry = self._recorder is not None  # `auto_find_batch_size` starts again
        self._stop(finished=False)
        collate = self._trainer._get_collator_with_removed_columns(self._trainer.data_collator)
        self._probes = {
            split: probe_batches(
                dataset, collate, self._examples, args.eval_batch_size, args.process_index, args.world_size
            )
            for split, dataset in self._datasets.items()
        }
        if any(map(marks_padding, self._probes["train"])):  # so the Recorder need not guess at it
            self._options.setdefault("padding", IGNORED)
        self._recorder = self._open(resume=self._resume or is_retry or state.global_step > 0)
        # A resumed run keeps the rows of its checkpoint's step, which probing it again would replace.
        self._probed_at = state.global_step or None

    def on_step_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self._step_began = time.perf_counter()

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self._step_seconds.append(time.perf_counter() - self._step_began)
        self._record_step()
        if state.global_step >= state.max_steps or (self._every and state.global_step % self._every == 0):
            self._probe()

    def on_evaluate(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        if self._every is None:
            self._probe()

    def on_save(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        if self._recorder:
            self._recorder.flush()

    def on_log(self, args: Any, state: Any, control: Any, logs: Any = None, **_: Any) -> None:
        if "train_runtime" in (logs or {}):  # the last event before `load_best_model_at_end` changes weights
            self._probe()

    def on_train_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        if not self._recorder:
            return
        self._recorder.costs(**costs_of(self._trainer, self._step_seconds) | self._costs)
        finished = state.global_step >= state.max_steps or self._has_lost_patience()
        self._stop(finished)
        self._trainer.accelerator.wait_for_everyone()  # so that any rank may go on to read the run
        if not finished:
            warnings.warn(
                f"{self._name} stopped at step {state.global_step:,} of {state.max_steps:,}, so it is left "
                "open for resume_from_checkpoint. If it is done, call the callback's finish().",
                stacklevel=2,
            )

    def _open(self, resume: bool) -> Recorder:
        args = self._trainer.args
        config = config_of(self._trainer) | self._config
        return Recorder(
            self._name,
            self._corpus,
            config=config,
            rank=args.process_index,
            world_size=args.world_size,
            resume=resume,
            **self._options,
        )

    def _stop(self, finished: bool) -> None:
        recorder, self._recorder, self._micro_batches = self._recorder, None, []
        if recorder:
            recorder.close(finished=finished)

    def _has_lost_patience(self) -> bool:
        return any(
            each.early_stopping_patience_counter >= each.early_stopping_patience
            for each in self._trainer.callback_handler.callbacks
            if isinstance(each, EarlyStoppingCallback)
        )

    def _train_and_stop(self, *arguments: Any, **keywords: Any) -> Any:
        try:
            return self._train(*arguments, **keywords)
        finally:
            self._stop(finished=False)

    def _compute_and_record_loss(
        self, model: Any, inputs: Any, return_outputs: bool = False, **keywords: Any
    ) -> Any:
        if not (self._recorder and self._trace and model.training):
            return self._compute_loss(model, inputs, return_outputs=return_outputs, **keywords)
        batch = dict(inputs)  # computing the loss may take its labels out
        result = self._compute_loss(model, inputs, return_outputs=True, **keywords)
        self._micro_batches.append(rows_of(batch, result))
        return result if return_outputs else result[0]

    def _record_step(self) -> None:
        """At its end, when its epoch is known."""
        state, micro_batches, self._micro_batches = self._trainer.state, self._micro_batches, []
        for rows in micro_batches:
            if not rows.losses.isfinite().all():  # the Trainer goes on after an overflow, so this must too
                warnings.warn(
                    f"The trace leaves out a batch of step {state.global_step:,}: its loss is not finite.",
                    stacklevel=2,
                )
            elif self._recorder and rows.inputs.numel():
                self._recorder.record(state.global_step, *rows, epoch=state.epoch)

    def _probe(self) -> None:
        trainer, state = self._trainer, self._trainer.state
        if not self._recorder or self._probed_at == state.global_step:
            return
        self._probed_at = state.global_step
        with Foreign(trainer.model).frozen(), torch.no_grad(), drawing_from(0, trainer.args.device):
            for split, batches in self._probes.items():
                for batch in map(trainer._prepare_inputs, batches):
                    with trainer.compute_loss_context_manager():
                        result = self._compute_loss(trainer.model, dict(batch), return_outputs=True)
                    if (rows := rows_of(batch, result)).inputs.numel():
                        self._recorder.probe(state.global_step, split, *rows, epoch=state.epoch)
