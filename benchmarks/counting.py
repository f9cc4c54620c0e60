"""Counting and looking up, beside numpy, Polars and DuckDB. Every answer is checked against theirs.

    python benchmarks/counting.py WAREHOUSE CORPUS [in_memory|lookups|command|zipf_command|spilled]...

`spilled` counts the whole corpus under 2 GB, and runs only when named.
"""

import shutil
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb
import numpy as np
import polars as pl
from timing import GRAMGAP, best_of, process
from tokenizers import Tokenizer

from gramgap.flows import api
from gramgap.kernels.count import count, window
from gramgap.warehouse.corpus import Corpus
from gramgap.warehouse.store import Warehouse

CONTEXTS, LOOKUPS = 62_931_706, 10_000_000
SCRIPT = """
import sys, numpy as np, pyarrow as pa, pyarrow.parquet as pq
tokens, ends = np.fromfile(sys.argv[1], np.uint16), np.cumsum(pq.read_table(sys.argv[2])["length"].to_numpy())
keys = tokens[:-3].astype(np.uint64)
for i in 1, 2:
    keys <<= 13
    keys |= tokens[i : i - 3]
whole = np.ones(len(tokens), bool)
whole[(ends[:, None] - [1, 2, 3]).clip(0)] = False
keys, r = np.unique(keys[whole[:-3]], return_counts=True)
pq.write_table(pa.table({"key": keys, "r": r}), sys.argv[3])
print(f"{len(r):,} distinct contexts, {r.sum():,} instances")
"""
IN_MEMORY = """
import sys
from gramgap.kernels.count import count
from gramgap.warehouse.corpus import Corpus, Warehouse
train = Corpus.open(Warehouse(sys.argv[1]), sys.argv[2]).train
count(train.tokens, train.borders, 3, 8192)
"""


def packed(tokens, borders, order, vocab_size):
    """What a skilled user would give a peer: as few 64-bit columns as hold the key."""
    bits, size, words = (vocab_size - 1).bit_length(), len(tokens) - order, []
    whole = np.ones(len(tokens), bool)
    whole[(borders[1:, None] - np.arange(1, order + 1)).clip(0)] = False
    for first in range(0, order, 64 // bits):
        word = tokens[first : first + size].astype(np.uint32 if bits * order <= 32 else np.uint64)
        for i in range(first + 1, min(first + 64 // bits, order)):
            word <<= bits
            word |= tokens[i : i + size]
        words.append(word[whole[:size]])
    return {f"w{i}": word for i, word in enumerate(words)}


def by_numpy(words):
    return np.unique(words["w0"], return_counts=True)[1]


def by_polars(words):
    frame = pl.DataFrame(words)
    return (
        frame["w0"].sort().rle().struct["len"] if len(words) == 1 else frame.group_by(*words).len()["len"]
    ).to_numpy()


def by_duckdb(words):
    return duckdb.sql(f"select count(*) as r from words group by {', '.join(words)}").fetchnumpy()["r"]


def compare(label, tokens, borders, order, vocab_size):
    count(tokens[:99], np.array([0, 99]), order, vocab_size)  # compiles
    ours, counts = best_of(lambda: count(tokens, borders, order, vocab_size))
    times, narrow = {}, (vocab_size - 1).bit_length() * order <= 64
    for peer in [by_numpy] * narrow + [by_polars, by_duckdb]:
        times[peer.__name__[3:]], r = best_of(
            lambda peer=peer: peer(packed(tokens, borders, order, vocab_size))
        )
        assert np.array_equal(np.sort(r), np.sort(counts.r)), peer
    peers = ", ".join(f"{name} {seconds:.3f}" for name, seconds in times.items())
    print(
        f"{label:34} {counts.r.sum() / 1e6:5.1f}M  ours {ours:.3f} s  "
        f"{min(times.values()) / ours:4.1f}x  ({peers})",
        flush=True,
    )


def first(corpus, contexts):
    """The first tokens and their borders, up to about so many trigram contexts."""
    train = corpus.train
    held = np.cumsum(np.maximum(np.diff(train.borders) - 3, 0))
    stretch, borders = window(
        train.borders, 0, train.borders[min(np.searchsorted(held, contexts) + 1, len(held))], 3
    )
    return np.array(train.tokens[stretch]), borders


def in_memory(warehouse, corpus):
    (tokens, borders), vocab = first(corpus, CONTEXTS), corpus.vocab_size
    for order in 3, 2, 5:
        compare(f"text, order {order}", tokens, borders, order, vocab)
    compare("text, small", *first(corpus, 1_000_000), 3, vocab)
    compare(
        "uniform random tokens",
        np.random.default_rng(0).integers(0, vocab, len(tokens), np.uint16),
        borders,
        3,
        vocab,
    )
    compare("one token repeated", np.full_like(tokens, 7), borders, 3, vocab)
    compare("documents of 8 tokens", tokens, np.append(np.arange(0, len(tokens), 8), len(tokens)), 3, vocab)
    tokens, borders = first(corpus, CONTEXTS // 4)
    texts = corpus.tokenizer.decode_batch([each.tolist() for each in np.split(tokens, borders[1:-1])])
    documents = [
        np.array(each.ids, np.uint16)
        for each in Tokenizer.from_pretrained("openai-community/gpt2").encode_batch_fast(texts)
    ]
    for order in 2, 3, 5:
        compare(
            f"GPT-2's tokens, order {order}",
            np.concatenate(documents),
            np.cumsum([0, *map(len, documents)]),
            order,
            50_257,
        )


def lookups(warehouse, corpus):
    stored = api.count(corpus, warehouse=warehouse)
    counts, tokens = (
        stored.load(),
        np.concatenate([corpus.val.tokens, corpus.train.tokens[:LOOKUPS]])[: LOOKUPS + 3],
    )
    places, table = np.arange(3, len(tokens)), pl.DataFrame({"w0": counts.keys[:, 0], "r": counts.r})

    def join():
        wanted = pl.DataFrame(packed(tokens, np.array([0, len(tokens)]), 3, corpus.vocab_size))
        return wanted.join(table, "w0", "left", maintain_order="left")["r"].fill_null(0).to_numpy()

    theirs, expected = best_of(join)
    for label, source in ("in memory", counts), ("from Parquet", stored):
        ours, r = best_of(lambda source=source: source.lookup(tokens, places))
        assert np.array_equal(r, expected)
        print(
            f"r for {len(r) / 1e6:.0f}M targets, {label}: {len(r) / ours / 1e6:.1f}M/s, "
            f"{theirs / ours:.1f}x Polars' {len(r) / theirs / 1e6:.1f}M/s"
        )


def whole_command(warehouse, corpus, *options):
    shutil.rmtree(warehouse.root / "counts", ignore_errors=True)
    return process(GRAMGAP, "count", corpus.name, "--warehouse", warehouse.root, *options)


def command(warehouse, corpus):
    with TemporaryDirectory() as folder:
        own = Warehouse(Path(folder) / "copy")
        for kept in f"corpora/{corpus.id}", "names/corpora":
            shutil.copytree(warehouse.root / kept, own.root / kept)
        shutil.copy(warehouse.root / "gramgap.json", own.root)
        files = [corpus.artefact.path(name) for name in ("train.tokens", "train.parquet")]
        Path(folder, "pandas.py").write_text("raise ImportError")  # or pyarrow would spend time on it
        theirs, _, expected = min(
            process(sys.executable, "-c", SCRIPT, *files, "out.parquet", cwd=folder) for _ in range(3)
        )
        ours, peak, said = min(whole_command(own, corpus) for _ in range(3))
        assert said.endswith(expected), (said, expected)
        (counts,) = own.all("counts")
    size = sum(file["bytes"] for file in counts["files"].values())
    print(
        f"gramgap count: {ours:.2f} s, {theirs / ours:.2f}x the script's {theirs:.2f} s; {peak:.0f} MB; "
        f"{size / counts['contexts']:.2f} bytes a context"
    )
    print(
        "in memory, as a process: "
        f"{process(sys.executable, '-c', IN_MEMORY, warehouse.root, corpus.name)[1]:.0f} MB"
    )


def zipf_command(warehouse, corpus):
    """The same on tokens that repeat far less than text does, so that there is more to write."""
    with TemporaryDirectory() as folder:
        for split, documents in ("train", CONTEXTS // 1000), ("val", 1000):
            ranks = np.random.default_rng(documents).zipf(1.2, (documents, 1003))
            np.save(f"{folder}/{split}.npy", (ranks % 8192).astype(np.uint16))
        own = Warehouse(f"{folder}/zipf")
        print("Zipf tokens:")
        command(own, api.ingest("zipf", f"{folder}/train.npy", f"{folder}/val.npy", warehouse=own))


def spilled(warehouse, corpus):
    seconds, peak, said = whole_command(warehouse, corpus, "--memory", "2GB")
    counts, train = api.count(corpus, warehouse=warehouse), corpus.train
    assert counts.artefact["instances"] == np.maximum(np.diff(train.borders) - 3, 0).sum()
    whole, loaded = count(train.tokens, train.borders, 3, corpus.vocab_size), counts.load()
    assert np.array_equal(whole.keys, loaded.keys) and np.array_equal(whole.r, loaded.r)
    size = sum(file["bytes"] for file in counts.artefact["files"].values())
    print(
        f"{said}\n{seconds:.1f} s, {seconds / len(train.tokens) * 1e9:.1f} ns a token, {peak:.0f} MB, "
        f"{size / 1e6:.0f} MB on disk"
    )


if __name__ == "__main__":
    store = Warehouse(sys.argv[1])
    for part in sys.argv[3:] or ["in_memory", "lookups", "command", "zipf_command"]:
        globals()[part](store, Corpus.open(store, sys.argv[2]))
