"""Check a model before it trains; load a trained one, and sample from it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from torch import nn

from ...kernels.errors import GramgapError, require
from ...models.checking.anybody import Losses, check_module
from ...models.generation import continuation
from ...models.model import LanguageModel
from ...models.runtime import Runtime
from ...models.settings import Settings, Train
from ...warehouse.corpus import Corpus
from ...warehouse.matching.searching import in_copied_runs
from ...warehouse.store import Warehouse, WarehouseLike
from ...warehouse.vocabulary import spell, token_spellings
from .. import progress
from ..studies.jobs import jobs_within, shown
from ..studies.training.data import ingest_for
from ..studies.training.planning import Planner
from ..studies.training.stored import stored_plan, trained_model
from .counting import token_ids

MOST_TOKENS = 100_000


def check(
    model: Settings | nn.Module,
    vocab_size: int | None = None,
    length: int = 64,
    *,
    losses: Losses | None = None,
    separator: int | None = None,
    warehouse: WarehouseLike = None,
) -> list[str]:
    """Return the checks that were passed, or raise an error that names each fault.

    Give settings, or any module that maps [batch, length] ids below `vocab_size` to logits. If you score it
    otherwise, `losses(inputs, targets)` gives each target's loss. No loss may see past a `separator`.
    """
    if isinstance(model, Settings):
        planner = Planner(Warehouse(warehouse))
        return planner.check(planner.plan(model, ingest_for(planner.warehouse, model)))
    if not isinstance(model, nn.Module) or vocab_size is None:
        raise GramgapError(
            "Give settings, as `api.configure` makes them, or a torch module and its vocab_size."
        )
    return check_module(model, vocab_size, length, losses, separator)


def load(
    run: str, step: int | None = None, *, device: str = "cpu", warehouse: WarehouseLike = None
) -> LanguageModel:
    """The trained model, in eval mode: [batch, length] ids -> logits. `model.start` begins a document."""
    plan = stored_plan(Warehouse(warehouse), run)
    return trained_model(plan, run, step, Runtime.choose(Train(device=str(device))).device)[0]


@dataclass(frozen=True)
class Generated:
    """The lists have an item for each token after the prompt."""

    prompt: str
    ids: list[int]
    texts: list[str]
    copied: list[bool]


def generate(
    run: str,
    prompt: str | Sequence[int] = "",
    tokens: int = 128,
    *,
    temperature: float = 0.8,
    seed: int = 0,
    shortest: int = 16,
    step: int | None = None,
    device: str = "auto",
    warehouse: WarehouseLike = None,
) -> Generated:
    """Continue a text or token ids; greedily at a `temperature` of 0.

    A token is copied if it lies in a run of `shortest` tokens or more that the run's train text holds.
    """
    require(1 <= tokens <= MOST_TOKENS, f"It can generate 1 to {MOST_TOKENS:,} tokens, not {tokens:,}.")
    require(temperature >= 0 and 0 <= seed < 1 << 63, "The temperature and the seed must be 0 or more.")
    require(1 <= shortest <= 256, f"The shortest copy can be 1 to 256 tokens, not {shortest:,}.")
    warehouse = Warehouse(warehouse)
    model = load(run, step, device=device, warehouse=warehouse)
    corpus = Corpus.of_run(warehouse, run)
    require(
        model.settings.data.layout == "text", f"{run} saw only blocks, so it cannot continue running text."
    )
    given = (
        token_ids(corpus, prompt if isinstance(prompt, str) else np.asarray(prompt)) if len(prompt) else []
    )
    with progress.bar("generate"):
        ids = continuation(model, given, tokens, temperature, seed)
    copied = in_copied_runs(corpus, np.array(given + ids), shortest, shown(jobs_within(), "against train"))
    texts = spell(token_spellings(warehouse, corpus) or [], given + ids)
    own = slice(len(given), None)
    return Generated("".join(texts[: len(given)]), ids, texts[own], copied[own].tolist())
