"""Each kernel against a naive twin."""

from collections import Counter
from itertools import pairwise
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gramgap.kernels import count as counting
from gramgap.kernels import lookup
from gramgap.kernels.count import count
from gramgap.kernels.errors import GramgapError
from gramgap.kernels.merge import merge

seeded = settings(max_examples=200, derandomize=True, deadline=None, database=None)
VOCABULARIES = [1, 2, 5, 256, 2048, 8192, 50_257, 65_536, 65_537, 200_000, 2**31 - 1]


@st.composite
def cases(draw):
    """Documents over a few ids, the extreme ones among them, so that keys repeat and share prefixes."""
    vocab_size = draw(st.sampled_from(VOCABULARIES))
    ids = [0, vocab_size - 1, *draw(st.lists(st.integers(0, vocab_size - 1), max_size=2))]
    rng = np.random.default_rng(draw(st.integers(0, 1000)))
    documents = [rng.choice(ids, size).tolist() for size in draw(st.lists(st.integers(0, 60), max_size=6))]
    return documents, draw(st.integers(1, 9)), vocab_size, draw(st.booleans())


def fast(documents, order, vocab_size, with_target):
    tokens = np.array([token for document in documents for token in document], np.uint32)
    borders = np.cumsum([0, *map(len, documents)])
    return count(tokens, borders, order, vocab_size, with_target=with_target)


def naive(documents, order, vocab_size, with_target):
    keys = (doc[i - order : i + with_target] for doc in documents for i in range(order, len(doc)))
    return sorted(Counter(map(tuple, keys)).items())


def rows(counts):
    keys = map(tuple, counts.packing.to_columns(counts.keys).T.tolist())
    return list(zip(keys, counts.r.tolist(), strict=True))


@seeded
@given(cases(), st.sampled_from([7, counting.GROUP]))
def test_count(case, group):
    with patch.object(counting, "GROUP", group), patch.object(counting, "cores", lambda: 3):
        counts = fast(*case)
    assert rows(counts) == naive(*case)
    assert np.array_equal(counts.packing.from_columns(counts.packing.to_columns(counts.keys)), counts.keys)


@seeded
@given(cases(), st.sampled_from([50, lookup.BATCH]))
def test_find_and_lookup(case, batch):
    documents, order, vocab_size, with_target = case
    counts, expected, n = fast(*case), naive(*case), order + with_target
    # Ids that would pass for known ones if they were cut to a token's width.
    strangers = [-1, vocab_size, 1 << counts.packing.bits, 1 << 32, -(1 << 63)]
    tokens = [token for i, doc in enumerate(documents) for token in [*doc, *doc[::-1], strangers[i % 5]]]
    places = np.arange(n, len(tokens) + 1)
    keys = [tuple(tokens[place - n : place]) for place in places]
    index, r = {key: i for i, (key, _) in enumerate(expected)}, dict(expected)
    with patch.object(lookup, "BATCH", batch):
        assert counts.find(np.array(tokens, np.int64), places).tolist() == [
            index.get(key, -1) for key in keys
        ]
        assert counts.lookup(np.array(tokens, np.int64), places).tolist() == [r.get(key, 0) for key in keys]


@seeded
@given(cases())
def test_merge(case):
    documents, *how = case
    parts = [fast(documents[start:stop], *how) for start, stop in pairwise([0, 1, 2, 3, 6])]
    assert rows(merge(parts)) == naive(*case)


def test_a_count_above_32_bits_survives_a_merge():
    parts = [fast([[1, 1]], 1, 2, False) for _ in range(3)]
    for part in parts:
        part.r[:] = 2**31 + 1
    assert merge(parts).lookup(np.array([1]), np.array([1])).tolist() == [3 * 2**31 + 3]


def test_places_outside_the_tokens_are_not_found():
    counts = fast([[0, 0, 0]], 2, 4, False)
    assert counts.find(np.zeros(3, np.int64), np.array([-5, 1, 2, 3, 4, 2**40])).tolist() == [
        -1,
        -1,
        0,
        0,
        -1,
        -1,
    ]


@pytest.mark.parametrize(
    ("tokens", "order", "vocab_size", "cause"),
    [
        ([1, 8], 1, 8, "do not fit"),
        ([1, -1], 1, 8, "do not fit"),
        ([1], 0, 8, "1 to 9"),
        ([1], 10, 8, "1 to 9"),
        ([1], 1, 2**31 + 1, "2\\^31"),
    ],
)
def test_what_cannot_be_counted_is_refused(tokens, order, vocab_size, cause):
    with pytest.raises(GramgapError, match=cause):
        count(np.array(tokens), np.array([0, len(tokens)]), order, vocab_size)
