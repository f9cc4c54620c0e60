"""One pass over a train split, in jobs, for the longest runs of a text that it holds."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ...kernels.automaton import BEST, LONGEST, RUNNER_UP, Automaton, add_found
from ...kernels.matching import BORDER, Stretch, around, search
from ...kernels.sieve import sieve_of
from ..corpus import Corpus, token_dtype, tokens_file
from ..jobs import Jobs

JOB_TOKENS = 1 << 26  # of train
MOST_TEXT, LEAST_TEXT = 1 << 21, 1 << 18  # tokens that one pass looks for
BYTES_PER_TOKEN = 400  # of that text, on a few cores


class Longest(NamedTuple):
    """By end of the text. `elsewhere` leaves out the document, or the one place, that holds the longest."""

    anywhere: np.ndarray
    elsewhere: np.ndarray


class Aim(NamedTuple):
    by_document: bool = True  # whether `elsewhere` leaves out a document, or else a place
    copies_only: bool = False  # shorter runs may be missed, which is faster


COPIES = Aim(copies_only=True)


@dataclass(frozen=True)
class SearchJob:
    text: np.ndarray
    aim: Aim
    tokens: Path
    dtype: np.dtype
    start: int
    stop: int
    starts: np.ndarray
    borders: np.ndarray

    def read(self, start: int, stop: int) -> np.ndarray:
        return np.fromfile(self.tokens, self.dtype, stop - start, offset=start * self.dtype.itemsize)


def match_stretch(job: SearchJob) -> np.ndarray:
    automaton = Automaton(len(job.text))
    automaton.fill(job.text)
    stretch = Stretch(job.read, job.start, job.stop, job.starts, np.unique(job.borders))
    return search(
        automaton, stretch, job.aim.by_document, sieve_of(job.text) if job.aim.copies_only else None
    )


def longest_runs(corpus: Corpus, text: np.ndarray, aim: Aim, jobs: Jobs) -> Longest:
    longest = Longest(*np.zeros((2, len(text) + 1), np.int16))
    size = min(max(jobs.budget // BYTES_PER_TOKEN, LEAST_TEXT), MOST_TEXT)
    for start in range(0, len(text), size) if (text != BORDER).any() else ():
        lead = min(start, LONGEST)
        searches = list(_searches(corpus, text[start - lead : start + size], aim))
        results = iter(jobs.map(match_stretch, searches))
        found = np.array(next(results))
        for more in results:
            add_found(found, np.array(more))
        for lengths, column in zip(longest, (BEST, RUNNER_UP), strict=True):
            lengths[start : start + size + 1] = np.minimum(found[lead:, column], LONGEST)
    return longest


def in_copied_runs(corpus: Corpus, ids: np.ndarray, shortest: int, jobs: Jobs) -> np.ndarray:
    """Whether each token lies in a run of `shortest` or more that a train document holds."""
    text = np.concatenate([[BORDER], ids, [BORDER]]).astype(np.int32)
    after_each = longest_runs(corpus, text, Aim(), jobs).anywhere[2:-1]
    ends_one = np.minimum(after_each, np.arange(1, len(ids) + 1)) >= shortest  # a border is no token
    return np.convolve(ends_one, np.ones(shortest))[shortest - 1 :] > 0


def _searches(corpus: Corpus, text: np.ndarray, aim: Aim) -> Iterator[SearchJob]:
    path = corpus.artefact.path(tokens_file("train"))
    dtype = token_dtype(corpus.vocab_size)
    train = corpus.train
    for start in range(0, len(train.tokens), JOB_TOKENS):
        stop = min(start + JOB_TOKENS, len(train.tokens))
        starts, borders = (around(each, start - LONGEST, stop) for each in (train.starts, train.borders))
        yield SearchJob(text, aim, path, dtype, start, stop, starts, borders)
