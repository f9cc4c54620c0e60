"""Borders that the user names with a pattern, and those that we make in few long documents."""

import re
from itertools import pairwise

import numpy as np
import pytest
from corpora.corpus_files import texts_of, write_jsonl, write_table

from gramgap.warehouse.ingestion.pieces import effective_units
from gramgap.warehouse.readers.records import Text
from gramgap.warehouse.readers.split_on import REACH, Splitter

HEADING = r"^ = [^=].* = $"


def prose(seed, characters):
    words = np.random.default_rng(seed).integers(3000, size=characters // 4)
    return " ".join(f"w{word:x}" for word in words)[:characters]


def articles(count, characters=50):
    return [f" = Title {n} = \n\n = = Part = = \n{prose(n, characters)}\n\n" for n in range(count)]


def test_a_document_starts_at_each_match(folder, ingest):
    first, *rest = articles(60, 9000)
    (folder / "wiki.txt").write_text("".join([" \n", first, *rest]))
    assert texts_of(ingest(folder, split_on=HEADING, vocab_size=256)) == [" \n" + first, *rest]
    dealt = ingest(folder, split_on=HEADING, vocab_size=256, val_fraction=None)
    assert sum(dealt.artefact["documents"].values()) == 60 and "pieces" not in dealt.artefact.manifest


@pytest.mark.parametrize("name", ["a.jsonl", "a.parquet"])
@pytest.mark.parametrize("keep_ends", [False, True])
def test_rows_are_the_lines_of_a_text_that_is_split(name, keep_ends, folder, ingest):
    rows = [{"text": line, "source": "wiki"} for line in "".join(articles(5)).splitlines(keep_ends)]
    corpus = ingest(write_table(folder / name, rows), split_on=HEADING, vocab_size=256)
    assert texts_of(corpus) == articles(5)
    assert corpus.train.documents["source"].to_pylist() == ["wiki"] * 5


def test_white_space_is_never_a_document(folder, ingest):
    (folder / "a.txt").write_text("\n\none\n\n\n\ntwo\n\n")
    assert texts_of(ingest(folder, split_on="\n\n", vocab_size=256)) == ["\n\none", "\n\n\n\ntwo\n\n"]


def test_token_ids_cannot_be_split_on_a_pattern(folder, refusal):
    assert "--separator" in refusal(write_jsonl(folder / "a.jsonl", [[1]], "input_ids"), split_on="a")


@pytest.mark.parametrize("pattern", ["^", "^w1", r"(?<=a)\nw", r"w2\w*\nw", "(?=w3)"])
@pytest.mark.parametrize("block", [999, REACH + 1, 5 * REACH])
def test_matches_do_not_depend_on_where_blocks_end(pattern, block):
    text = prose(0, 11 * REACH).replace(" ", "\n").strip()
    parts = [Text(text[at : at + block]) for at in range(0, len(text), block)]
    found, held = [], ""
    for part, _, ends in Splitter(pattern).documents(parts, are_rows=False):
        held += part
        if ends:
            found.append(held)
            held = ""
    starts = sorted({0, len(text), *(match.start() for match in re.finditer(pattern, text, re.MULTILINE))})
    assert found == [text[start:end] for start, end in pairwise(starts)]


def assert_gives_an_interval(corpus):
    assert corpus.artefact["pieces"] is True
    for split in (corpus.train, corpus.val):
        assert effective_units(np.diff(split.starts)) >= 20


@pytest.mark.parametrize("count", [5, 20, 60])
def test_few_files_are_cut_into_enough_pieces(count, folder, ingest):
    texts = [prose(n, 40_000) for n in range(count)]
    for n, text in enumerate(texts):
        (folder / f"{n}.txt").write_text(text)
    corpus = ingest(folder, vocab_size=300, val_fraction=None)
    assert_gives_an_interval(corpus)
    runs = [
        corpus.decode(split.tokens[start:end].tolist())
        for split in (corpus.train, corpus.val)
        for start, end in pairwise(split.borders)
    ]
    joined = "|".join(texts)
    assert all(run in joined for run in runs) and sum(map(len, runs)) == 40_000 * count


@pytest.mark.parametrize("key", ["text", "input_ids"])
def test_few_long_rows_are_cut_and_keep_their_source(key, folder, ingest):
    ids = np.random.default_rng(0).integers(999, size=(5, 10_000)).tolist()
    rows = [{key: prose(n, 40_000) if key == "text" else ids[n], "source": str(n)} for n in range(5)]
    corpus = ingest(write_table(folder / "a.parquet", rows), vocab_size=999, val_fraction=None)
    assert_gives_an_interval(corpus)
    assert set(corpus.train.documents["source"].to_pylist()) == set("01234")


def test_a_given_side_is_cut_only_if_it_has_few_documents(folder, ingest):
    ids = np.random.default_rng(0).integers(999, size=(33, 4000)).tolist()
    train, val = (
        write_jsonl(folder / name, rows, "input_ids")
        for name, rows in [("a.jsonl", ids[3:]), ("b.jsonl", ids[:3])]
    )
    corpus = ingest(train, val)
    assert_gives_an_interval(corpus)
    assert len(corpus.train.documents) == 30 and corpus.val.borders.tolist() == [0, 4000, 8000, 12000]


@pytest.mark.parametrize("shape", [(400, 2000), (100, 600)])
def test_many_or_short_documents_stay_whole(shape, folder, ingest):
    np.save(folder / "a.npy", np.random.default_rng(0).integers(999, size=shape))
    corpus = ingest(folder, val_fraction=None)
    assert sum(corpus.artefact["documents"].values()) == shape[0] and "pieces" not in corpus.artefact.manifest
