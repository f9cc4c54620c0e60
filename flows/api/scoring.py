"""Score and audit models that we did not train."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property

from tokenizers import Tokenizer
from torch import nn

from ...models.audit import Auditor
from ...models.batch import Batch
from ...models.foreign import Foreign
from ...models.gpt import Output
from ...models.hub import load_pretrained
from ...models.probe import probe
from ...models.runtime import Runtime
from ...models.sampling import FEWEST_DOCUMENTS, sample_spans
from ...models.sequences import SlidingRows
from ...models.settings import Train, require
from ...warehouse.corpus import SPLITS, Corpus, SplitName
from ...warehouse.files import fingerprint
from ...warehouse.retokenising import under_tokenizer
from ...warehouse.runs import corpus_facts, writing_run
from ...warehouse.store import Artefact, Warehouse, WarehouseLike, check_name
from .. import progress
from ..training.samples import store_sequences, stream
from .audits import run_audit

TARGETS = 200_000  # of each split
TOKENS_AT_ONCE = 2048
LONGEST = 2048  # unless the user asks for more


def score(
    model: str,
    corpus: Corpus | str,
    name: str,
    *,
    targets: int | None = TARGETS,
    length: int | None = None,
    order: int = 3,
    device: str = "auto",
    warehouse: WarehouseLike = None,
) -> str:
    """Score about `targets` tokens of each split, or with None all, by a Hugging Face model."""
    warehouse = Warehouse(warehouse)
    check_name(name)
    corpus = Corpus.open(warehouse, corpus) if isinstance(corpus, str) else corpus
    with progress.bar(f"load {model}"):
        module, tokenizer, start, longest = load_pretrained(
            model, Runtime.choose(Train(device=device)).device
        )
        corpus = under_tokenizer(warehouse, corpus, Tokenizer.from_str(tokenizer))
    if corpus.tokenizer is None:
        progress.note(f"{corpus.name} has no tokenizer, so its ids are taken to be {model}'s.")
    require((length or 0) <= longest, f"{model} reads at most {longest:,} tokens at a time. Lower --length.")
    length = min(longest, LONGEST) if length is None else length
    with _frozen(module):
        _Scoring(warehouse, module, corpus, length, start, targets, order).run(name, model)
    return name


def audit_model(
    model: nn.Module,
    pathways: Sequence[str],
    corpus: Corpus | str,
    name: str,
    *,
    length: int,
    modes: Sequence[str] = ("zero",),
    start: int | None = None,
    targets: int | None = TARGETS,
    order: int = 3,
    warehouse: WarehouseLike = None,
) -> str:
    """Audit any module that maps [batch, length] ids to logits. Pathways are the names of its submodules.

    `start` is the token that begins a document; without one, first tokens are not scored.
    """
    warehouse = Warehouse(warehouse)
    corpus = Corpus.open(warehouse, corpus) if isinstance(corpus, str) else corpus
    scoring = _Scoring(warehouse, model, corpus, length, start, targets, order)
    named = {each: [module] for each, module in model.named_modules() if each}
    foreign, rows = Foreign(model), scoring.sequences
    auditor = Auditor(foreign, named, rows["val"], rows["train"], scoring.rows_at_once, foreign.device)
    for pathway in pathways:
        auditor.modules(pathway)
    with _frozen(model):
        run = scoring.run(name, type(model).__name__)
        run_audit(warehouse, run, 0, scoring.samples["val"], auditor, pathways, modes)
    return name


@contextmanager
def _frozen(model: nn.Module) -> Iterator[None]:
    """Dropout off and statistics still, and afterwards each module as it was."""
    before = {module: module.training for module in model.modules()}
    model.eval()
    try:
        yield
    finally:
        for module, training in before.items():
            module.training = training


@dataclass(frozen=True)
class _Scoring:
    warehouse: Warehouse
    module: nn.Module
    corpus: Corpus
    length: int
    start: int | None
    targets: int | None
    order: int

    @property
    def rows_at_once(self) -> int:
        return max(1, TOKENS_AT_ONCE // self.length)

    @cached_property
    def sequences(self) -> dict[SplitName, SlidingRows]:
        require(
            self.length >= 2 and (self.targets is None or self.targets > 0),
            "The length and the number of targets must be positive.",
        )
        rows = {}
        for number, split in enumerate(SPLITS):
            budget = self.targets or 1 << 60
            fewest = min(FEWEST_DOCUMENTS, 1 + budget // self.length)
            spans = sample_spans(self.corpus.split(split).starts, budget, fewest, [0, number])
            rows[split] = SlidingRows(
                stream(self.corpus, split, self.start or 0), self.length, spans, self.start is not None
            )
            require(len(rows[split]) > 0, f"{self.corpus.name} has no {split} tokens to score.")
        return rows

    @cached_property
    def samples(self) -> dict[SplitName, Artefact]:
        return {
            split: store_sequences(self.warehouse, self.corpus, split, rows, self.order)
            for split, rows in self.sequences.items()
        }

    def run(self, name: str, label: str) -> Artefact:
        foreign = Foreign(self.module)
        config = {
            "weights": foreign.fingerprint(),
            "length": self.length,
            "start": self.start,
            "targets": self.targets,
        }
        id = fingerprint("score", self.corpus.id, self.order, config)
        self.warehouse.check_free("runs", name, id)
        facts = corpus_facts("score", self.corpus, self.order, config | {"model": label})
        facts["parameters"] = sum(each.numel() for each in self.module.parameters())
        with writing_run(self.warehouse, id, facts, [self.corpus.artefact, *self.samples.values()]) as writer:
            self.warehouse.give_name("runs", name, id, corpus=self.corpus.name)
            if (
                writer and not writer.run["files"]
            ):  # both splits are written at once, so a run has both or none
                for split, rows in self.sequences.items():
                    with progress.bar(f"score {split}", len(rows)) as update:
                        scores = probe(_counting(foreign, update), rows, self.rows_at_once, foreign.device)
                    writer.add("scores", 0, {"idx": scores.idx, "loss": scores.losses}, self.samples[split])
        return self.warehouse.get("runs", id)


def _counting(model: Foreign, update: Callable[[int], None]) -> Callable[[Batch], Output]:
    done = 0

    def counted(batch: Batch) -> Output:
        nonlocal done
        update(done := done + len(batch.inputs))
        return model(batch)

    return counted
