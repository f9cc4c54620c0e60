"""How much of a corpus's val split is leaked, judged from a sample of it."""

from typing import NamedTuple

import numpy as np

from ..corpus import Corpus
from ..jobs import HERE, Jobs
from .passages import Passages
from .searching import longest_runs

DOCUMENTS = 400
STRETCHES, STRETCH = 4, 256  # a longer document is judged by so many stretches, spread evenly over it


class LeakEstimate(NamedTuple):
    documents: int  # in val, less the empty ones
    judged: int
    leaked: int  # of those judged


def estimate_leaks(corpus: Corpus, jobs: Jobs = HERE) -> LeakEstimate:
    starts = corpus.val.starts
    held = np.flatnonzero(np.diff(starts))
    if not len(held):
        return LeakEstimate(0, 0, 0)
    docs = np.sort(np.random.default_rng(0).permutation(held)[:DOCUMENTS])
    places = [_spread(*starts[doc : doc + 2].tolist()) for doc in docs]
    passages = Passages.of(corpus.val, np.concatenate(places))
    copied = passages.copied(longest_runs(corpus, passages.text, True, jobs).anywhere)
    by_document = np.split(copied, np.cumsum([len(each) for each in places])[:-1])
    return LeakEstimate(len(held), len(docs), sum(bool(each.mean() > 0.5) for each in by_document))


def _spread(start: int, stop: int) -> np.ndarray:
    share = (stop - start) // STRETCHES
    if share <= STRETCH:
        return np.arange(start, stop)
    firsts = start + share * np.arange(STRETCHES) + (share - STRETCH) // 2
    return (firsts[:, None] + np.arange(STRETCH)).ravel()
