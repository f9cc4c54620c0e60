"""The trace and the probes of a model in training."""

from functools import cached_property, partial

import numpy as np
import torch

from .batch import Examples
from .compiling import Scorer
from .feeding import Feeder
from .model import LanguageModel
from .probe import Arriving, Packed, batches_of
from .replay import Replayed, Workplace
from .runtime import Runtime, Spread
from .sampling import Dataset
from .schedule import Schedule
from .sequences import Sequences


class Measurer:
    """Probes are in float32. The trace is scored as training scores."""

    def __init__(
        self,
        scorer: Scorer,
        workplace: Workplace,
        feeder: Feeder,
        dataset: Dataset,
        runtime: Runtime,
        spread: Spread,
    ) -> None:
        self.model, self.feeder, self.dataset, self.spread = scorer.model, feeder, dataset, spread
        self.trace = Replayed(workplace, partial(_traced, scorer, runtime))
        self.probes = {
            guess: Replayed(workplace, partial(_probed, self.model, guess)) for guess in (False, True)
        }

    def after(self, schedule: Schedule, step: int) -> tuple[list[Arriving], dict[str, list[Arriving]]]:
        """The val trace, and any probes by split. The last probe also notes which targets were guessed."""
        dataset, probes = self.dataset, {}
        if dataset.val_trace is None and step not in schedule.probe_steps:
            return [], {}
        self.model.eval()
        traced = self.spread(partial(_scored, self.trace), self._trace_batches)
        if step in schedule.probe_steps:
            score = self.probes[step == schedule.steps]
            probes = {
                "train": self._probe(score, dataset.train_probe),
                "val": self._probe(score, dataset.val_probe),
            }
        self.model.train()
        return traced, probes

    @cached_property
    def _trace_batches(self) -> list[tuple[np.ndarray, Examples]]:
        trace, feeder = self.dataset.val_trace, self.feeder
        return (
            []
            if trace is None
            else [feeder.examples(trace, rows) for rows in batches_of(trace, feeder.rows_at_once)]
        )

    def _probe(self, score: Replayed, sequences: Sequences) -> list[Arriving]:
        make = partial(self.feeder.examples, sequences)
        batches = batches_of(sequences, self.feeder.rows_at_once)
        if self.feeder.has_fixed_shapes:
            return [_scored(score, batch) for batch in self.feeder.map(make, batches)]
        return self.spread(lambda rows: _scored(score, make(rows)), batches)


def _traced(scorer: Scorer, runtime: Runtime, examples: Examples) -> tuple[Packed, None]:
    with torch.no_grad(), runtime.autocast():
        return Packed.of([scorer(examples, 0)[0]]), None


def _probed(model: LanguageModel, guess: bool, examples: Examples) -> tuple[Packed, None]:
    with torch.no_grad():
        return Packed.of([model.score(examples, guess)]), None


def _scored(score: Replayed, batch: tuple[np.ndarray, Examples]) -> Arriving:
    return Arriving(batch[0], score(batch[1]))
