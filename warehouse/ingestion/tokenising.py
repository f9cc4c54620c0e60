"""Loading or training a tokenizer, and encoding a stream of text with it."""

import json
import os
import re
import struct
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
from tokenizers import Encoding, Tokenizer, decoders, models, pre_tokenizers, trainers

from ...kernels.errors import GramgapError, first_line
from ..readers.records import Text, Tokens
from ..readers.text import MAX_LINE

BPE_SIZES = range(256, (1 << 20) + 1)
BPE_CHARACTERS = 1 << 28  # enough to settle the merges, and it bounds the trainer's memory
BATCH = (1 << 18) * (os.cpu_count() or 1)  # characters encoded in one call, on all cores
PART = 1 << 15  # characters of a long document encoded as one
LEAD = 256  # characters on either side by which a cut is judged
WORD_END = re.compile(r"(?<=\S)[ \n]|(?<=[^\W_])\W")  # no token of our own BPE spans one


def load_tokenizer(name: str | os.PathLike[str]) -> Tokenizer:
    """From a tokenizer.json, a folder that holds one, or a hub name."""
    path = Path(name).expanduser()
    path = path / "tokenizer.json" if path.is_dir() else path
    on_hub = not path.exists() and path.suffix != ".json" and re.fullmatch(r"\w[\w.-]*(/[\w.-]+)?", str(name))
    try:
        if on_hub:
            tokenizer = Tokenizer.from_pretrained(str(name))
        else:
            tokenizer = Tokenizer.from_str(path.read_text(encoding="utf-8-sig"))
    except Exception as error:  # the library raises nothing narrower
        raise GramgapError(
            f"The tokenizer {name} cannot be loaded: {first_line(error).rstrip('.')}. "
            "Give a tokenizer.json, or the name of a hub model that has one."
        ) from error
    return steadied(tokenizer)


def steadied(tokenizer: Tokenizer) -> Tokenizer:
    """Changed to give a text's tokens, all of them and always the same."""
    tokenizer.no_truncation()
    tokenizer.no_padding()
    if isinstance(tokenizer.model, models.BPE):
        tokenizer.model.dropout = None
    return tokenizer


def vocab_size_of(tokenizer: Tokenizer) -> int:
    return max(tokenizer.get_vocab().values(), default=0) + 1  # ids may have holes


def train_bpe(texts: Iterable[str], vocab_size: int) -> Tokenizer:
    """A byte-level BPE, which encodes any text without loss."""
    if vocab_size not in BPE_SIZES:
        raise GramgapError(
            f"A byte-level BPE has {BPE_SIZES[0]} to {BPE_SIZES[-1]:,} tokens, not {vocab_size:,}. "
            "Change --vocab-size."
        )

    def enough() -> Iterator[str]:
        seen = 0
        for text in texts:
            yield text
            if (seen := seen + len(text)) >= BPE_CHARACTERS:
                return

    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(vocab_size=vocab_size, initial_alphabet=alphabet, show_progress=False)
    tokenizer.train_from_iterator(enough(), trainer)
    return tokenizer


def encode_text(text: str, tokenizer: Tokenizer, separator: int | None = None) -> list[int]:
    """The ids that ingest gives this text."""
    return _encodings([text], _literal(tokenizer, separator))[0].ids


def _literal(tokenizer: Tokenizer, separator: int | None) -> Tokenizer:
    """One that takes the spelling of a special token for text, unless that token is the separator."""
    specials = {id for id, token in tokenizer.get_added_tokens_decoder().items() if token.special}
    if not specials - {separator}:
        return tokenizer
    layout = json.loads(tokenizer.to_str())
    model = layout["model"]
    for token in layout["added_tokens"]:
        id = token["id"]
        if id == separator:
            token["special"] = False
        elif id in specials and model["type"] == "Unigram" and id < len(model["vocab"]):
            # It is also a piece of the model, which would find it in the text by itself.
            token["content"] = model["vocab"][id][0] = f"\0{id}\0"
    literal = Tokenizer.from_str(json.dumps(layout))
    literal.encode_special_tokens = True  # tokenizer.json does not hold this
    return literal


class _Part(NamedTuple):
    record: Text
    lead: int = 0  # leading tokens that repeat the end of the part before


def encode(records: Iterable[Text], tokenizer: Tokenizer, separator: int | None = None) -> Iterator[Tokens]:
    """Each document gets the tokens that it would get whole, with no special tokens added or found."""
    tokenizer = _literal(tokenizer, separator)
    # The library works without the GIL, so one batch is read or unpacked while another is encoded.
    with ThreadPoolExecutor(2) as pool:
        pending: deque[Future[Tokens]] = deque()
        for batch in _batches(_parts(records, tokenizer)):
            pending.append(pool.submit(_encode_batch, batch, tokenizer))
            if len(pending) > 2:
                yield pending.popleft().result()
        yield from (future.result() for future in pending)


def _batches(parts: Iterable[_Part]) -> Iterator[list[_Part]]:
    batch, size = [], 0
    for part in parts:
        batch.append(part)
        if (size := size + len(part.record.text) + 64) >= BATCH:
            yield batch
            batch, size = [], 0
    yield batch


def _encode_batch(parts: list[_Part], tokenizer: Tokenizer) -> Tokens:
    ids, ends, sources = bytearray(), [], []
    encodings = _encodings([part.record.text for part in parts], tokenizer)
    for (record, lead), encoding in zip(parts, encodings, strict=True):
        ids += struct.pack(f"<{len(encoding)}I", *encoding.ids)[4 * lead :]  # quicker than numpy from a list
        if record.ends:
            ends.append(len(ids) // 4)
            sources.append(record.source)
    return Tokens(np.frombuffer(ids, "<u4"), np.array(ends, np.int64), sources)


def _encodings(texts: list[str], tokenizer: Tokenizer) -> list[Encoding]:
    try:
        return tokenizer.encode_batch_fast(texts, add_special_tokens=False)
    except Exception as error:  # as when a word is unknown and there is no token for that
        raise GramgapError(f"The tokenizer cannot encode this text: {error}. Use another.") from error


def _parts(records: Iterable[Text], tokenizer: Tokenizer) -> Iterator[_Part]:
    """Cut long documents where a word ends.

    A part starts with the text before its cut, so that the tokenizer never takes it for a beginning.
    """
    held, lead = "", 0
    for text, source, ends in records:
        held, start, tried = held + text, 0, len(held) - PART
        for near in range(max(PART, tried), len(held) - PART, PART):
            if cut := _cut_near(near, held, tokenizer):
                yield _Part(Text(held[start : cut[0]], ends=False), lead)
                start, lead = cut[0] - LEAD, cut[1]
        held = held[start:]
        if len(held) > MAX_LINE:
            raise GramgapError(
                f"The text runs for over {MAX_LINE:,} characters without the end of a word, near "
                f"{held[-40:]!r}. Break it into lines, or tokenise it yourself and ingest the ids."
            )
        if ends:
            yield _Part(Text(held, source), lead)
            held, lead = "", 0


def _cut_near(near: int, text: str, tokenizer: Tokenizer) -> tuple[int, int] | None:
    """A cut that what follows does not affect, and how many tokens the `LEAD` characters before it make."""
    word_ends = [match.start() for match in islice(WORD_END.finditer(text, near, near + PART // 2), 64)]
    for cut in sorted(word_ends, key=lambda at: text[at] != " ")[:16]:
        before, both = (_encodings([text[cut - LEAD : end]], tokenizer)[0].ids for end in (cut, cut + LEAD))
        if both[: len(before)] == before:
            return cut, len(before)
    return None
