"""`match`, `repeat` and `leaked`, against a twin that reads the definitions literally."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import ingest_ids, small

from gramgap.flows import api
from gramgap.kernels import matching
from gramgap.kernels.automaton import BEST, RUNNER_UP, Automaton
from gramgap.warehouse.jobs import Jobs
from gramgap.warehouse.matching import searching
from gramgap.warehouse.matching.documents import Documents


def spelled(ids):
    return "".join(chr(65 + int(each)) for each in ids)


def longest(before, is_found):
    length = 0
    while length < min(len(before), 256) and is_found(before[-length - 1 :]):
        length += 1
    return length


def twin(text, others):
    """(match, repeat, copied) for each token of a document."""
    joined = " ".join(others)
    copied = np.full(len(text), text in others)
    for at in range(len(text) - 31):
        copied[at : at + 32] |= text[at : at + 32] in joined
    return [
        (
            longest(text[:pos], joined.__contains__),
            longest(text[:pos], text[: max(pos - 1, 0)].__contains__),
            bool(copied[pos]),
        )
        for pos in range(len(text))
    ]


def documents_with_copies(seed, vocab_size):
    """Train and val: random text, with whole, partial and edited copies of every length planted in both."""
    rng = np.random.default_rng(seed)
    documents = [rng.integers(vocab_size, size=rng.integers(120)) for _ in range(30)]
    documents += [rng.integers(vocab_size, size=700), np.tile(documents[0][:7], 45), np.zeros(300, int)]
    for _ in range(30):
        copy = documents[rng.integers(len(documents))].copy()
        copy = copy[rng.integers(len(copy) + 1) :] if rng.random() < 0.4 else copy
        copy[rng.random(len(copy)) < rng.choice([0, 0, 0.02])] = 0
        documents.append(np.append(rng.integers(vocab_size, size=rng.choice([0, 0, 40])), copy))
    documents = [documents[at] for at in rng.permutation(len(documents))]
    long = max(documents, key=len)
    return [*documents[:45], long], [*documents[45:], long[100:]]


@pytest.fixture(params=[False, True], ids=["whole", "in small parts"])
def parts(request, monkeypatch):
    """Blocks, jobs and passes so small that documents and runs cross all their edges."""
    if request.param:
        monkeypatch.setattr(matching, "BLOCK", 290)
        monkeypatch.setattr(searching, "JOB_TOKENS", 1000)
        monkeypatch.setattr(searching, "MOST_TEXT", 1500)


def import_targets(folder, corpus, share=1.0):
    rng, rows = np.random.default_rng(0), []
    for split in "train", "val":
        places = np.flatnonzero(rng.random(len(corpus.split(split).tokens)) < share)
        doc, pos = corpus.split(split).locate(places)
        rows.append(pl.DataFrame({"step": 1, "split": split, "doc": doc, "pos": pos, "loss": 1.0}))
    pl.concat(rows).write_parquet(folder / "rows.parquet")
    api.import_losses(folder / "rows.parquet", corpus, "run")


def check_against_twin(train, val, is_scattered):
    texts = {"train": list(map(spelled, train)), "val": list(map(spelled, val))}
    rows = api.sql("select distinct split, doc, pos, match, repeat, copied, leaked from losses", runs=["run"])
    for (split, doc), found in rows.partition_by("split", "doc", as_dict=True).items():
        others = [text for at, text in enumerate(texts["train"]) if (split, doc) != ("train", at)]
        whole = twin(texts[split][doc], others)
        expected = [whole[pos] for pos in found["pos"]]
        assert found["match", "repeat", "copied"].rows() == expected, (split, doc)
        judged = expected if is_scattered else whole
        assert set(found["leaked"]) == {np.mean([copied for *_, copied in judged]) > 0.5}
    return rows


@pytest.mark.parametrize(("seed", "vocab_size", "share"), [(0, 2, 1), (1, 50, 1), (2, 5, 0.02)])
def test_imported_targets_agree_with_the_twin(store, tmp_path, parts, seed, vocab_size, share):
    train, val = documents_with_copies(seed, vocab_size)
    import_targets(tmp_path, ingest_ids(tmp_path, "planted", train, val), share)
    rows = check_against_twin(train, val, share < 1)
    assert rows["match"].max() == 256 and rows.group_by("split", "leaked").len().height == 4


@pytest.mark.parametrize("layout", ["text", "blocks"])
def test_trained_runs_agree_with_the_twin(store, tmp_path, layout):
    train, val = documents_with_copies(3, 20)
    ingest_ids(tmp_path, "planted", train, val)
    api.train(small(corpus="planted", data__layout=layout, train__epochs=1), "run")
    assert set(check_against_twin(train, val, layout == "blocks")["leaked"]) == {False, True}


@pytest.mark.parametrize("names_documents", [False, True])
def test_recorded_rows_leave_out_their_document_or_else_their_place(store, tmp_path, parts, names_documents):
    train, val = documents_with_copies(4, 6)
    corpus, texts, width = ingest_ids(tmp_path, "planted", train, val), list(map(spelled, train)), 90
    with api.Recorder("run", corpus, separator=6) as recorder:
        for split, documents in ("train", train), ("val", val):
            tokens = np.concatenate([[*each, 6] for each in documents if len(each)]).astype(int)
            docs = np.concatenate([[at] * (len(each) + 1) for at, each in enumerate(documents) if len(each)])
            cells = np.arange(0, len(tokens) - width, width)[:, None] + np.arange(width)
            named = docs[cells + 1] if names_documents else None
            recorder.probe(1, split, tokens[cells], tokens[cells + 1], np.ones(cells.shape), named)
    for split, documents in ("train", train), ("val", val):
        flat = [(at, pos) for at, each in enumerate(documents) if len(each) for pos in range(len(each) + 1)]
        query = "select idx, visible, match, repeat from losses where split = ?"
        for idx, visible, match, repeat in api.sql(query, [split], runs=["run"]).iter_rows():
            doc, pos = flat[idx + 1]
            before = spelled(documents[doc][pos - visible : pos])
            if split == "train" and not names_documents:
                joined = " ".join(texts)
                expected = longest(before, lambda run, text=joined: text.find(run) != text.rfind(run))
            else:
                others = " ".join(text for at, text in enumerate(texts) if (split, at) != ("train", doc))
                expected = longest(before, others.__contains__)
            assert (match, repeat) == (expected, longest(before, before[:-1].__contains__))


def test_runs_cross_the_borders_that_gramgap_made(store, tmp_path):
    text = np.random.default_rng(0).integers(200, size=60_000).astype(np.uint16)
    text.tofile(tmp_path / "train.bin")
    text[-9000:].tofile(tmp_path / "val.bin")
    corpus = api.ingest("flat", tmp_path / "train.bin", tmp_path / "val.bin", dtype="uint16")
    assert corpus.in_pieces
    import_targets(tmp_path, corpus)
    rows = api.sql("select split, match, leaked from losses order by split, idx", runs=["run"])
    assert rows.filter(split="val")["match"].to_list() == np.minimum(np.arange(9000), 256).tolist()
    assert rows.filter(split="val")["leaked"].all() and rows.filter(split="train")["match"].max() < 8


@pytest.mark.parametrize("seed", range(4))
def test_the_sieve_misses_no_copy(store, tmp_path, parts, seed):
    train, val = documents_with_copies(seed, 50)
    longest_one = max(train, key=len)
    val += [longest_one[at : at + 32] for at in range(40)] + [each for each in train if len(each) < 34]
    corpus, texts = ingest_ids(tmp_path, "planted", train, val), list(map(spelled, train))
    documents = Documents(corpus.val, np.flatnonzero([len(each) for each in val]))
    found = searching.longest_runs(corpus, documents.passages.text, searching.COPIES, Jobs()).anywhere
    expected = [np.mean([copied for *_, copied in twin(spelled(each), texts)]) for each in val if len(each)]
    assert documents.shares(found).tolist() == pytest.approx(expected)


@given(st.text("ABC", max_size=30), st.lists(st.text("ABC", min_size=1, max_size=20), min_size=1, max_size=5))
def test_the_automaton_finds_the_two_best_documents(text, documents):
    def ids(text):
        return np.array([ord(each) for each in text], np.int32)

    automaton, tokens = Automaton(len(text)), ids("".join(documents))
    repeated, starts = automaton.fill(ids(text)), np.cumsum([0, *map(len, documents)])
    stretch = matching.Stretch(lambda start, stop: tokens[start:stop], 0, len(tokens), starts, starts)
    found = matching.search(automaton, stretch, by_document=True)
    for end in range(len(text) + 1):
        by_document = sorted([0, *(longest(text[:end], each.__contains__) for each in documents)])
        assert (found[end, RUNNER_UP], found[end, BEST]) == tuple(by_document[-2:])
        assert repeated[end] == longest(text[:end], text[: max(end - 1, 0)].__contains__)
