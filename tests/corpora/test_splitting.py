import shutil
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pytest
from corpora.corpus_files import documents_of, random_documents, texts_of, write_jsonl
from hypothesis import given, settings
from hypothesis import strategies as st
from typer.testing import CliRunner

from gramgap.flows import api
from gramgap.flows.cli.main import app
from gramgap.kernels.documents import extend_hashes
from gramgap.warehouse.derived import within_budget
from gramgap.warehouse.ingestion.spool import Spool
from gramgap.warehouse.store import Warehouse


@pytest.mark.parametrize("key", ["text", "input_ids"])
def test_a_split_that_we_make_keeps_duplicates_on_one_side(key, folder, ingest):
    distinct = [f"document {n}" if key == "text" else [n % 30, n // 30] for n in range(900)]
    path = write_jsonl(folder / "a.jsonl", distinct * 2, key)
    corpus, other = ingest(path, val_fraction=None), ingest(path, val_fraction=None, seed=1)
    train, val = (list(map(tuple, documents_of(split))) for split in (corpus.train, corpus.val))
    assert len(train) + len(val) == 1800 and 0.07 < len(val) / 1800 < 0.13
    assert not set(train) & set(val)
    assert len(set(texts_of(corpus, "val")) & set(texts_of(other, "val"))) < 25


def test_copies_in_a_given_split_are_counted(folder, ingest, refusal):
    train = write_jsonl(folder / "a.jsonl", ["one", "two", "three", ""])
    val = write_jsonl(folder / "b.jsonl", ["two", "four", "two", ""])
    corpus = ingest(train, val)
    assert api.estimate_leaks(corpus) == (3, 3, 2)
    assert "--seed" in refusal(train, val, seed=3)


def test_train_is_never_left_empty(folder, ingest):
    (folder / "a.txt").write_text("one\ntwo\nthree\nfour\n")
    corpus = ingest(folder, val_fraction=0.999)
    assert texts_of(corpus) == ["one\ntwo\nthree\nfour\n"] and len(corpus.val.tokens) == 0
    assert any("Nothing fell to val" in note for note in corpus.artefact["notes"])


def runs_of(split):
    return [split.tokens[start:end] for start, end in pairwise(split.borders)]


def assert_contexts_cross_only_true_seams(split):
    """For a corpus of consecutive ids, in which neighbours are recognisable."""
    seams = np.flatnonzero(np.diff(split.tokens.astype(int)) != 1) + 1
    assert split.borders.tolist() == [0, *seams, len(split.tokens)]


def test_made_borders_cut_no_context_within_a_split(folder, ingest):
    np.save(folder / "a.npy", np.arange(300_000))
    corpus = ingest(folder, val_fraction=0.2)
    assert len(corpus.train.documents) + len(corpus.val.documents) == 1000
    assert np.array_equal(np.sort(np.append(corpus.train.tokens, corpus.val.tokens)), np.arange(300_000))
    assert_contexts_cross_only_true_seams(corpus.train)
    assert_contexts_cross_only_true_seams(corpus.val)
    assert any("we made borders" in note for note in corpus.artefact["notes"])


@pytest.mark.parametrize(
    ("lengths", "documents"),
    [([1000], 4), ([1000, 1000], 2), ([1000, 66_000], 262), ([9] * 19 + [66_000], 20)],
)
def test_borders_are_made_only_in_few_long_files(lengths, documents, folder, ingest, tmp_path):
    bytes_only = ingest(write_jsonl(tmp_path / "a.jsonl", ["a"]), vocab_size=256).artefact.path(
        "tokenizer.json"
    )
    for index, length in enumerate(lengths):
        (folder / f"{index}.txt").write_text("a " * (length // 2))
    train = ingest(folder, tokenizer=bytes_only).train
    assert (len(train.documents), len(train.borders) - 1) == (documents, len(lengths))


def test_given_documents_stay_whole_when_nothing_is_held_out(folder, ingest):
    np.save(folder / "a.npy", np.arange(70_000)[None])
    assert len(ingest(folder).train.documents) == 1


def test_one_text_file_is_split_before_the_bpe_and_still_tokenises_as_a_whole(folder, ingest, code):
    text = "".join(code[:100])
    (folder / "a.txt").write_text(text, encoding="utf-8")
    whole = ingest(folder, vocab_size=500)
    assert len(whole.train.documents) > 50 and len(whole.train.borders) == 2
    assert whole.train.tokens.tolist() == whole.tokenizer.encode(text).ids
    split = ingest(folder, vocab_size=500, val_fraction=0.2)
    runs = [split.decode(run.tolist()) for side in (split.train, split.val) for run in runs_of(side)]
    assert len(runs) > 10 and all(run in text for run in runs) and sum(map(len, runs)) == len(text)


def test_places_past_32_bits_are_exact(tmp_path):
    sources = pa.array(["a", "b"]).dictionary_encode()
    spool = Spool(tmp_path, np.dtype("<u2"), 0, np.array([2**32 + 1, 5]), sources, np.zeros(2, bool))
    assert spool.cut_at(np.array([2**31, 2**32 + 3]), True).lengths.tolist() == [2**31, 2**31 + 1, 2, 3]


@settings(derandomize=True, database=None, deadline=None, max_examples=50)
@given(st.lists(st.lists(st.integers(0, 2**31 - 1), max_size=9), max_size=5))
def test_document_hashes_match_their_naive_twin(documents):
    def naive(document, state=0):
        for token in document:
            state = (state + token + 1) * 0x9E3779B97F4A7C15 % 2**64
            state ^= state >> 29
        return state

    hashes = np.zeros(len(documents), np.uint64)
    for parts in ([document[:4] for document in documents], [document[4:] for document in documents]):
        tokens = np.array([token for part in parts for token in part], np.uint32)
        extend_hashes(tokens, np.array(list(map(len, parts)), np.int64), hashes)
    assert hashes.tolist() == list(map(naive, documents))


def test_the_same_bytes_and_options_reuse_a_corpus_and_nothing_else_does(folder, ingest, tmp_path):
    path = write_jsonl(folder / "a.jsonl", random_documents(50), "input_ids")
    first = ingest(path)
    written = first.artefact.path("train.tokens").stat().st_mtime_ns
    again = ingest(shutil.copy(path, tmp_path / "moved.jsonl"))
    assert again.id == first.id and again.artefact.path("train.tokens").stat().st_mtime_ns == written
    changes = [
        {"separator": 3},
        {"vocab_size": 60000},
        {"seed": 1},
        {"val_fraction": 0.5},
        {"format": "text"},
    ]
    assert len({first.id, *(ingest(path, **change).id for change in changes)}) == 6
    write_jsonl(path, random_documents(50, seed=1), "input_ids")
    with pytest.raises(api.GramgapError, match="other inputs"):
        api.ingest(first.name, path, val_fraction=0, warehouse=tmp_path / "w")


def test_budgets_are_exact_and_nest(folder, ingest, tmp_path):
    np.save(folder / "a.npy", np.arange(60_000))
    parent, warehouse = ingest(folder, val_fraction=0.1), Warehouse(tmp_path / "w")
    small, large = (within_budget(warehouse, parent, tokens) for tokens in (10_001, 40_000))
    assert (small.name, len(small.train.tokens), len(large.train.tokens)) == ("c0@10001", 10_001, 40_000)
    assert set(small.train.tokens) < set(large.train.tokens) < set(parent.train.tokens)
    assert np.all(np.diff(small.train.tokens.astype(int)) > 0) and small.train.tokens.max() > 50_000
    assert_contexts_cross_only_true_seams(large.train)
    assert documents_of(small.val) == documents_of(parent.val)
    assert small.artefact["needs"] == [["corpora", parent.id]]
    assert within_budget(warehouse, parent, len(parent.train.tokens)) is parent


def test_the_builtin_corpus_is_seeded_and_labelled(tmp_path):
    first, second = (api.builtin_corpus(300, 80, warehouse=tmp_path / name) for name in "ab")
    assert first.name == f"stdlib-{first.id[:6]}" and first.artefact["files"] == second.artefact["files"]
    assert sum(first.artefact["documents"].values()) == 80 and first.vocab_size == 300
    sources = set(first.train.documents["source"].to_pylist())
    assert len(sources) > 20 and not sources & {None, "test", "site-packages", "encodings"}


@pytest.mark.parametrize("raw", [False, True])
def test_an_export_can_be_ingested_again(raw, folder, ingest, tmp_path):
    documents = [[], *random_documents(100, vocabulary=65536)]
    corpus = ingest(
        write_jsonl(folder / "a.jsonl", documents, "input_ids"), vocab_size=65536, val_fraction=0.2
    )
    train, starts, val, _ = api.export_corpus(corpus, tmp_path / "out", separator=65536, raw=raw)
    again = ingest(train, val, separator=65536, dtype="uint32")
    assert [documents_of(again.train), documents_of(again.val)] == [
        documents_of(corpus.train),
        documents_of(corpus.val),
    ]
    assert np.array_equal(np.diff(np.load(starts)), np.diff(corpus.train.starts) + 1)
    with pytest.raises(api.GramgapError, match="exists"):
        api.export_corpus(corpus, tmp_path / "out", raw=raw)
    with pytest.raises(api.GramgapError, match="occurs in the corpus"):
        api.export_corpus(corpus, tmp_path / "other", separator=int(corpus.val.tokens[0]))


def test_the_commands_take_many_paths_and_say_what_they_found(folder, tmp_path):
    a, b, c = (str(write_jsonl(folder / f"{name}.jsonl", [name * 2, None])) for name in "abc")
    where = ["--warehouse", str(tmp_path / "w")]
    result = CliRunner().invoke(
        app, ["ingest", "x", "--train", a, b, "--val", c, "--vocab-size", "256", *where]
    )
    assert result.stdout.splitlines() == [
        "Corpus x: vocabulary 256",
        "train: 2 documents, 4 tokens",
        "  val: 1 documents, 2 tokens",
        "Skipped rows whose document is null: 3.",
        "Leaked: 0 of 1 val documents (0%) are mostly copied from train.",
    ]
    result = CliRunner().invoke(app, ["export", "x", "--out", str(tmp_path / "out"), *where])
    assert "tokenizer.json" in result.stdout
    assert np.load(tmp_path / "out/train.npy").tolist() == [64, 64, 65, 65]
    assert np.load(tmp_path / "out/train.starts.npy").tolist() == [0, 2, 4]
