"""A corpus as token arrays that other trainers read."""

import shutil
from pathlib import Path
from typing import BinaryIO

import numpy as np

from ..kernels.errors import GramgapError
from .corpus import SPLITS, Corpus, Split, token_dtype
from .files import replacing
from .layout import TOKENIZER
from .readers.binary import CHUNK


def export(corpus: Corpus, folder: Path, separator: int | None, raw: bool) -> list[Path]:
    """Write each split's tokens with the starts of its documents, and the tokenizer if there is one."""
    if separator is not None and not 0 <= separator < 1 << 31:
        raise GramgapError(f"--separator must be a token id, such as {corpus.vocab_size}, not {separator}.")
    names = [
        name for split in SPLITS for name in (f"{split}.{'bin' if raw else 'npy'}", f"{split}.starts.npy")
    ]
    if corpus.tokenizer_fingerprint:
        names.append(TOKENIZER)
    paths = [folder / name for name in names]
    if taken := next(filter(Path.exists, paths), None):
        raise GramgapError(f"{taken} exists. Remove it, or export to another folder.")
    splits = [corpus.train, corpus.val]
    if separator is not None and any(separator in tokens for split in splits for _, tokens in _chunks(split)):
        raise GramgapError(f"The id {separator} occurs in the corpus. Try --separator {corpus.vocab_size}.")

    dtype = token_dtype(max(corpus.vocab_size, (separator or 0) + 1))
    for split, tokens_path, starts_path in zip(splits, paths[0::2], paths[1::2], strict=False):
        closes = np.append(~split.documents["continues"].to_numpy(), True)[1:] & (separator is not None)
        starts = split.starts + np.append(0, np.cumsum(closes))
        with replacing(tokens_path) as draft, draft.open("wb") as file:
            if not raw:
                header = {"descr": dtype.str, "fortran_order": False, "shape": (int(starts[-1]),)}
                np.lib.format.write_array_header_1_0(file, header)
            _write_tokens(file, split, dtype, split.starts[1:][closes], separator or 0)
        with replacing(starts_path) as draft, draft.open("wb") as file:
            np.save(file, starts)
    if corpus.tokenizer_fingerprint:
        with replacing(paths[-1]) as draft:
            shutil.copyfile(corpus.artefact.path(TOKENIZER), draft)
    return paths


def _chunks(split: Split) -> list[tuple[int, np.ndarray]]:
    return [(start, split.tokens[start : start + CHUNK]) for start in range(0, len(split.tokens) + 1, CHUNK)]


def _write_tokens(file: BinaryIO, split: Split, dtype: np.dtype, ends: np.ndarray, separator: int) -> None:
    for start, tokens in _chunks(split):
        first, last = np.searchsorted(ends, [start, start + CHUNK])
        file.write(np.insert(tokens.astype(dtype), ends[first:last] - start, separator).data)
