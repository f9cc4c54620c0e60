"""Each probed target's `match` and `repeat`, and whether it is copied text, stored once for a sample."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from ...kernels.documents import hash_spans
from ...kernels.matching import repeats
from ..corpus import Corpus
from ..files import fingerprint
from ..jobs import HERE, Jobs
from ..layout import MATCHES, matches_id
from ..rows import write_rows
from ..samples import in_batches, origin_tokens, read_targets
from ..store import Artefact, Warehouse
from ..vocabulary import token_sizes
from .estimate import estimate_leaks
from .passages import COPIED, Passages
from .searching import Longest, longest_runs

MOST_TARGETS = 1 << 21  # of the samples that share a pass


def store_matches(
    warehouse: Warehouse, corpus: Corpus, samples: Sequence[Artefact], jobs: Jobs = HERE
) -> None:
    """Of those samples that have none yet, in as few passes over train as will do."""

    def unmatched() -> list[Artefact]:
        distinct = {sample.id: sample for sample in samples}.values()
        return [sample for sample in distinct if not warehouse.has("matches", matches_id(sample.id))]

    if not (missing := unmatched()):
        return
    val_leaks = cache(lambda: estimate_leaks(corpus, jobs).leaked > 0)

    def write(probe: _Probe, longest: Longest, folder: Path) -> dict[str, Any]:
        write_rows(folder / MATCHES, "matches", [probe.rows(longest, token_sizes(warehouse, corpus))])
        return {"sample": probe.sample.id, "hides_leaks": probe.is_short_val and val_leaks()}

    with warehouse.lock(f"matching-{fingerprint(sorted(sample.id for sample in missing))}"):
        for unit in "document", "sequence":
            for batch in in_batches([each for each in unmatched() if each["unit"] == unit], MOST_TARGETS):
                probes = [_Probe.of(corpus, sample) for sample in batch]
                for probe, longest in _searched(corpus, probes, unit == "document", jobs):
                    id = matches_id(probe.sample.id)
                    warehouse.build("matches", id, partial(write, probe, longest), [probe.sample])


@dataclass(frozen=True)
class _Probe:
    """A sample's targets, by ascending place."""

    sample: Artefact
    idx: np.ndarray
    passages: Passages
    firsts: np.ndarray  # the place at which each one's document starts, as far as it is known
    parts: np.ndarray  # what is judged to be leaked or not: its document, or else its row's part of one

    @classmethod
    def of(cls, corpus: Corpus, sample: Artefact) -> "_Probe":
        targets = read_targets(sample, "place", "doc", "visible", "depth")
        idx = np.argsort(targets["place"], kind="stable")
        places, docs = targets["place"][idx], targets["doc"][idx]
        if sample["origin"] != "own":
            split = corpus.split(sample["origin"])
            return cls(sample, idx, Passages.of(split, places), split.starts[docs], docs)
        tokens, floors = origin_tokens(corpus, sample), places - targets["visible"][idx]
        starts, part, sizes = np.unique(floors, return_inverse=True, return_counts=True)
        stops = (places + (targets["depth"][idx] >= 0))[np.cumsum(sizes) - 1]  # a separator is not text
        parts = docs if sample["unit"] == "document" else hash_spans(tokens, starts, stops)[part]
        return cls(sample, idx, Passages(tokens, places, floors, stops[part]), floors, parts)

    @property
    def is_short_val(self) -> bool:
        """Whether it is val rows from elsewhere, most of them too short to hold a copied run."""
        short = self.passages.ceilings - self.passages.floors < COPIED
        is_val_rows = (self.sample["origin"], self.sample["split"]) == ("own", "val")
        return is_val_rows and 2 * int(short.sum()) > len(short)

    def rows(self, longest: Longest, sizes: np.ndarray | None) -> dict[str, np.ndarray]:
        """Train text finds itself at full length, so what else it finds is the runner-up."""
        passages, is_train_text = self.passages, "train" in (self.sample["split"], self.sample["origin"])
        lengths = longest.elsewhere if is_train_text else longest.anywhere
        columns = {
            "match": passages.match(lengths),
            "repeat": repeats(passages.tokens, self.firsts, passages.places),
            "copied": passages.copied(lengths),
            "part": self.parts,
        }
        if sizes is not None:
            is_text = passages.places < passages.ceilings
            columns["bytes"] = sizes.take(passages.tokens[passages.places], mode="clip") * is_text
        by_idx = np.argsort(self.idx, kind="stable")
        return {"idx": self.idx[by_idx]} | {name: column[by_idx] for name, column in columns.items()}


def _searched(
    corpus: Corpus, probes: Sequence[_Probe], by_document: bool, jobs: Jobs
) -> Iterator[tuple[_Probe, Longest]]:
    texts = [probe.passages.text for probe in probes]
    longest, start = longest_runs(corpus, np.concatenate(texts), by_document, jobs), 0
    for probe, text in zip(probes, texts, strict=True):
        yield probe, Longest(*(lengths[start : start + len(text) + 1] for lengths in longest))
        start += len(text)
