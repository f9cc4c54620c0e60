"""A sample's targets, with the text around each and the corpus's document that it is judged by."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...kernels.documents import first_places, hash_spans
from ...kernels.threads import on_all_cores
from ..corpus import Corpus, Split
from ..foreign.passages import PARTICULAR
from ..foreign.provenance import MOST_SEARCHED
from ..samples import origin_tokens, read_targets
from ..store import Artefact
from .documents import JUDGED_TOKENS, Documents
from .passages import Passages

UNKNOWN = -1
LENGTHS = 256, 64, PARTICULAR  # a row's part of a document is looked up by the longest of these that it has


@dataclass(frozen=True)
class ProbedText:
    """Arrays are by ascending place."""

    sample: Artefact
    split: Split  # whose text it is
    idx: np.ndarray
    passages: Passages
    firsts: np.ndarray  # the place at which each target's document starts, as far as it is known
    parts: np.ndarray  # what is leaked or not as a whole
    docs: np.ndarray  # the document of the split that judges it; UNKNOWN where the probed targets must
    too_short: np.ndarray  # it lies in a scrap of a document that can be neither found nor judged

    @classmethod
    def of(cls, corpus: Corpus, sample: Artefact) -> "ProbedText":
        return _of_rows(corpus, sample) if sample["origin"] == "own" else _of_places(corpus, sample)

    @property
    def is_train_text(self) -> bool:
        return "train" in (self.sample["split"], self.sample["origin"])

    @cached_property
    def documents(self) -> Documents:
        return Documents(self.split, np.unique(self.docs[self.docs != UNKNOWN]))


def _of_places(corpus: Corpus, sample: Artefact) -> ProbedText:
    """Scattered targets, as of blocks, touch too many documents to read them all."""
    split = corpus.split(sample["origin"])
    targets = read_targets(sample, "place", "doc")
    idx = np.argsort(targets["place"], kind="stable")
    places, docs = targets["place"][idx], targets["doc"][idx]
    is_scattered = 2 * np.sum(np.diff(places) == 1) < len(places)
    sizes = split.starts[docs + 1] - split.starts[docs]
    _, doc, probed = np.unique(docs, return_inverse=True, return_counts=True)
    is_all_there = (probed[doc] == sizes) & (sizes <= JUDGED_TOKENS) & (np.diff(places) > 0).all()
    judges = np.where(is_scattered | is_all_there, UNKNOWN, docs)
    passages = Passages.of(split, places)
    too_short = np.zeros(len(idx), bool)
    return ProbedText(sample, split, idx, passages, split.starts[docs], docs, judges, too_short)


def _of_rows(corpus: Corpus, sample: Artefact) -> ProbedText:
    """Rows from elsewhere hold *scraps* of documents, cut off by the row's ends, which are looked up."""
    split = corpus.split(sample["split"])
    tokens = origin_tokens(corpus, sample)
    targets = read_targets(sample, "place", "doc", "visible", "depth")
    places = targets["place"]
    floors = targets["place"] - targets["visible"]
    starts, scrap, counts = np.unique(floors, return_inverse=True, return_counts=True)
    stops = (places + (targets["depth"] >= 0))[np.cumsum(counts) - 1]  # a separator is not text
    passages = Passages(tokens, places, floors, stops[scrap])
    hashes = hash_spans(tokens, starts, stops)

    docs = np.full(len(places), UNKNOWN)
    if len(split.tokens) <= MOST_SEARCHED:
        found = _first_places(split, tokens, starts, stops)[scrap]
        in_text = np.minimum(places, stops[scrap] - 1)
        theirs = found + in_text - floors
        is_there = (found != UNKNOWN) & (theirs < len(split.tokens))
        is_there[is_there] = split.tokens[theirs[is_there]] == tokens[in_text[is_there]]
        docs[is_there] = split.locate(theirs[is_there])[0]
    short = np.flatnonzero(np.diff(split.starts) < PARTICULAR)
    is_whole = np.isin(hashes, hash_spans(split.tokens, split.starts[short], split.starts[short + 1]))
    too_short = ((stops - starts < PARTICULAR) & ~is_whole)[scrap]
    if sample["unit"] == "document":
        parts = targets["doc"]
        too_short &= ~np.isin(parts, parts[~too_short])
    else:
        parts = np.where(docs == UNKNOWN, hashes[scrap], docs)
    return ProbedText(sample, split, np.arange(len(places)), passages, floors, parts, docs, too_short)


def _first_places(split: Split, tokens: np.ndarray, starts: np.ndarray, stops: np.ndarray) -> np.ndarray:
    lengths = np.select([stops - starts >= length for length in LENGTHS], LENGTHS, 0)
    found = np.full(len(starts), UNKNOWN)

    def look_up(length: int) -> None:
        ours = lengths == length
        found[ours] = first_places(split.tokens, tokens[starts[ours, None] + np.arange(length)])

    on_all_cores(look_up, set(lengths.tolist()) - {0})
    return found
