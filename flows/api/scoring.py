"""Score and audit models that we did not train."""

import os
from collections.abc import Sequence
from typing import Any

from tokenizers import Tokenizer
from torch import nn

from ...kernels.errors import require
from ...models.audit import Auditor
from ...models.foreign import TOO_LARGE, Foreign
from ...models.hub import load_encoder, load_pretrained, pretrained_inside, window
from ...models.runtime import Runtime
from ...models.settings import Train
from ...warehouse.corpus import SPLITS, Corpus
from ...warehouse.retokenising import longest_text, under_tokenizer
from ...warehouse.store import Warehouse, WarehouseLike, check_name
from .. import progress
from ..studies.scoring.run import Scoring
from ..studies.scoring.starts import require_whole_prefix, share_ending_with
from ..studies.scoring.vocabulary import find_tokenizer, from_json, given_tokenizer
from .audits import run_audit

TARGETS = 200_000  # of each split
LONGEST = 2048  # unless the user asks for more


def score(
    model: str | os.PathLike[str],
    corpus: Corpus | str,
    name: str,
    *,
    targets: int | None = TARGETS,
    length: int | None = None,
    tokenizer: str | None = None,
    order: int = 3,
    device: str = "auto",
    warehouse: WarehouseLike = None,
) -> str:
    """Score about `targets` tokens of each split, or with None all, by a Hugging Face model.

    `tokenizer` is a hub name or folder, for a model that was saved without its own.
    """
    warehouse, model = Warehouse(warehouse), os.fspath(model)
    check_name(name)
    corpus = Corpus.open(warehouse, corpus)
    with progress.bar(f"load {model}"):
        foreign = Foreign(load_pretrained(model, Runtime.choose(Train(device=device)).device))
        json, start, only_end, prefix = load_encoder(tokenizer or model)
    require_whole_prefix(corpus, prefix)
    if corpus.tokenizer is None:
        progress.note(f"{corpus.name} has no tokenizer, so its ids are taken to be {model}'s.")
    longest = window(foreign.module)
    length = min(longest or LONGEST, LONGEST) if length is None else length
    if longest:
        require(length <= longest, f"{model} reads at most {longest:,} tokens at a time. Lower --length.")
    with foreign.frozen():
        corpus = _readable(warehouse, corpus, foreign, model, from_json(json), length, start, targets)
        require_whole_prefix(corpus, prefix)  # encoding it again drops its special tokens
        if share_ending_with(corpus, only_end) > 0.5:  # the ids are all that the tokenizer gives
            start = None
        Scoring(warehouse, foreign, corpus, length, start, targets, order).run(name, model)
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
    tokenizer: Any = None,
    targets: int | None = TARGETS,
    order: int = 3,
    warehouse: WarehouseLike = None,
) -> str:
    """Audit any module that maps [batch, length] ids to logits. Pathways are the names of its submodules.

    `start` is the token that begins a document; without one, first tokens are not scored.
    `tokenizer` is the model's: an object, a tokenizer.json, a folder or a hub name. By default it is looked
    for where a model of transformers was loaded from.
    """
    warehouse = Warehouse(warehouse)
    check_name(name)
    corpus = Corpus.open(warehouse, corpus)
    foreign = Foreign(model)
    label = type(model).__name__
    inside = pretrained_inside(model)
    require(
        inside is None or not inside.config.is_encoder_decoder,
        f"{type(inside).__name__} is an encoder-decoder model, not a causal language model.",
    )
    named = {each: [module] for each, module in model.named_modules() if each}
    # torch.compile puts a level into the names, which the user need not know of.
    named = {each.replace("_orig_mod.", ""): modules for each, modules in named.items()} | named
    with foreign.frozen():
        tokenizer = find_tokenizer(foreign, corpus) if tokenizer is None else given_tokenizer(tokenizer)
        corpus = _readable(warehouse, corpus, foreign, label, tokenizer, length, start, targets)
        scoring = Scoring(warehouse, foreign, corpus, length, start, targets, order)
        rows = scoring.sequences
        auditor = Auditor(foreign, named, rows["val"], rows["train"], scoring.rows_at_once, foreign.device)
        for pathway in pathways:
            auditor.modules(pathway)
        run_audit(warehouse, scoring.run(name, label), 0, scoring.samples["val"], auditor, pathways, modes)
    return name


def _readable(
    warehouse: Warehouse,
    corpus: Corpus,
    model: Foreign,
    label: str,
    tokenizer: Tokenizer | None,
    length: int,
    start: int | None,
    targets: int | None,
) -> Corpus:
    """The corpus in the model's ids. Nothing is stored for a model that is not causal."""
    require(
        length >= 2 and (targets is None or targets > 0),
        "The length and the number of targets must be positive.",
    )
    text = longest_text(corpus, tokenizer, length + 1)
    row = (text if start is None or text[:1] == [start] else [start, *text])[:-1][:length]
    require(max(text, default=0) < model.vocab_size, TOO_LARGE)
    with progress.bar("test causality"):
        try:
            model.require_causal(row, label, targets or len(corpus.train.tokens))
        except (IndexError, RuntimeError):  # the first full row that it reads; a known cause is named
            inside = pretrained_inside(model.module)
            longest = (inside is not None and window(inside)) or length
            require(
                len(row) <= longest, f"{label} reads at most {longest:,} tokens at a time. Lower length=."
            )
            require((start or 0) < model.vocab_size, f"{label} has no id for the start token {start}.")
            raise
    with progress.bar(f"encode {corpus.name}"):
        corpus = under_tokenizer(warehouse, corpus, tokenizer)
    if corpus.vocab_size > model.vocab_size:
        top = max(int(corpus.split(split).tokens.max(initial=0)) for split in SPLITS)
        require(top < model.vocab_size, TOO_LARGE)
    return corpus
