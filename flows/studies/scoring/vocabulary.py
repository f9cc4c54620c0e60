"""Which tokenizer a model reads."""

import os
from contextlib import suppress
from pathlib import Path
from typing import Any

from tokenizers import Tokenizer

from ....kernels.errors import GramgapError, require
from ....models.foreign import Foreign
from ....models.hub import encoder_of, load_encoder, pretrained_inside
from ....warehouse.corpus import Corpus
from ....warehouse.ingestion.tokenising import load_tokenizer, steadied, vocab_size_of


def from_json(json: str) -> Tokenizer:
    return steadied(Tokenizer.from_str(json))


def given_tokenizer(tokenizer: Any) -> Tokenizer:
    """From a hub name, a folder, a tokenizer.json, or a tokenizer of either library."""
    if isinstance(tokenizer, Tokenizer):
        return from_json(tokenizer.to_str())
    if not isinstance(tokenizer, str | os.PathLike):
        return from_json(encoder_of(tokenizer).json)
    if not Path(tokenizer).is_file():
        with suppress(GramgapError):  # as `score` reads it, where transformers is there to do so
            return from_json(load_encoder(str(tokenizer)).json)
    return load_tokenizer(tokenizer)


def find_tokenizer(model: Foreign, corpus: Corpus) -> Tokenizer | None:
    """The one where the model was loaded from. None if the corpus's ids can be taken to be the model's."""
    if corpus.tokenizer is None:
        return None
    corpus_fits = _fits(corpus.vocab_size, model.vocab_size)
    if origin := getattr(pretrained_inside(model.module), "name_or_path", None):
        with suppress(GramgapError):
            found = from_json(load_encoder(origin).json)
            size = vocab_size_of(found)
            # A model keeps its name when it is given a new vocabulary.
            if _fits(size, model.vocab_size) or (size < model.vocab_size and not corpus_fits):
                return found
    require(
        corpus_fits,
        f"The model has a vocabulary of {model.vocab_size:,}, and the tokenizer of {corpus.name} one of "
        f"{corpus.vocab_size:,}, so its ids are not the model's. Give the model's own as tokenizer=. "
        "If it was built for this corpus, that is tokenizer=corpus.tokenizer.",
    )
    return None


def _fits(tokens: int, logits: int) -> bool:
    """Could a model with so many logits have been built for so many tokens?"""
    few_added = abs(logits - tokens) <= max(8, tokens // 32)
    padded = 0 < logits - tokens <= 128 and logits % 8 == 0
    return few_added or padded
