"""Score a sample of each split with a frozen model, and store the losses as a run."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

from ....kernels.errors import require
from ....models.batch import Examples, Output
from ....models.foreign import Foreign
from ....models.probe import probe
from ....models.sampling import FEWEST_DOCUMENTS, sample_spans
from ....models.sequences import SlidingRows
from ....warehouse.corpus import SPLITS, Corpus, SplitName
from ....warehouse.files import fingerprint
from ....warehouse.runs import corpus_facts, writing_run
from ....warehouse.store import Artefact, Warehouse
from ... import progress
from ..analysis import analyse_run
from ..training.samples import store_sequences, stream
from .starts import PartlyStartedRows, share_starting_with

TOKENS_AT_ONCE = 2048


@dataclass(frozen=True)
class Scoring:
    warehouse: Warehouse
    model: Foreign
    corpus: Corpus
    length: int
    start: int | None
    targets: int | None
    order: int

    @cached_property
    def _started(self) -> float:
        """The share of the documents that begin with the start token already."""
        return share_starting_with(self.corpus, self.start)

    @property
    def rows_at_once(self) -> int:
        return max(1, TOKENS_AT_ONCE // self.length)

    @cached_property
    def sequences(self) -> dict[SplitName, SlidingRows]:
        rows = {}
        for number, split in enumerate(SPLITS):
            budget = self.targets or 1 << 60
            fewest = min(FEWEST_DOCUMENTS, 1 + budget // self.length)
            spans = sample_spans(self.corpus.split(split).starts, budget, fewest, [0, number])
            tokens = stream(self.corpus, split, self.start or 0)
            if 0 < self._started < 1:
                rows[split] = PartlyStartedRows(tokens, self.length, spans, carried=tokens.start)
            else:
                has_start = self.start is not None and not self._started
                rows[split] = SlidingRows(tokens, self.length, spans, has_start)
            require(len(rows[split]) > 0, f"{self.corpus.name} has no {split} tokens to score.")
        return rows

    @cached_property
    def samples(self) -> dict[SplitName, Artefact]:
        return {
            split: store_sequences(self.warehouse, self.corpus, split, rows, self.order)
            for split, rows in self.sequences.items()
        }

    def run(self, name: str, label: str) -> Artefact:
        model = self.model
        config = {
            "weights": model.fingerprint(),
            "length": self.length,
            "start": None if self._started == 1 else self.start,
            "targets": self.targets,
        }
        if 0 < self._started < 1:
            config["start_where_missing"] = True
        id = fingerprint("score", self.corpus.id, self.order, config)
        self.warehouse.check_free("runs", name, id)
        facts = corpus_facts("score", self.corpus, self.order, config | {"model": label})
        facts["parameters"] = model.parameters
        with writing_run(self.warehouse, id, facts, [self.corpus.artefact, *self.samples.values()]) as writer:
            self.warehouse.give_name("runs", name, id, corpus=self.corpus.name)
            # Both splits are written at once, so a run has both or none.
            if writer and not writer.run["files"]:
                for split, rows in self.sequences.items():
                    with progress.bar(f"score {split}", len(rows)) as update:
                        scores = probe(_counting(model, update), rows, self.rows_at_once, model.device)
                    writer.add("scores", 0, {"idx": scores.idx, "loss": scores.losses}, self.samples[split])
        analyse_run(self.warehouse, name)
        return self.warehouse.get("runs", id)


def _counting(model: Foreign, update: Callable[[int], None]) -> Callable[[Examples], Output]:
    done = 0

    def counted(batch: Examples) -> Output:
        nonlocal done
        done += len(batch.inputs)
        update(done)
        return model(batch)

    return counted
