"""How much of a corpus's val split is leaked, judged from a sample of its documents."""

from typing import NamedTuple

import numpy as np

from ..corpus import Corpus
from ..jobs import HERE, Jobs
from .documents import JUDGED_TOKENS, Documents
from .searching import COPIES, longest_runs

MOST_DOCUMENTS, MOST_TOKENS = 400, 1 << 20


class LeakEstimate(NamedTuple):
    documents: int  # in val, less the empty ones
    judged: int
    leaked: int  # of those judged


def estimate_leaks(corpus: Corpus, jobs: Jobs = HERE) -> LeakEstimate:
    sizes = np.diff(corpus.val.starts)
    held = np.flatnonzero(sizes)
    if not len(held):
        return LeakEstimate(0, 0, 0)
    drawn = np.random.default_rng(0).permutation(held)[:MOST_DOCUMENTS]
    drawn = drawn[np.cumsum(np.minimum(sizes[drawn], JUDGED_TOKENS)) <= MOST_TOKENS]
    documents = Documents(corpus.val, np.sort(drawn))
    shares = documents.shares(longest_runs(corpus, documents.passages.text, COPIES, jobs).anywhere)
    return LeakEstimate(len(held), len(drawn), int((shares > 0.5).sum()))
