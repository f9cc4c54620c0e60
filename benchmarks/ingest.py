"""Ingest speed and memory, with every answer checked.

    python benchmarks/ingest.py TEXT.jsonl [text|tokens|memory]

TEXT.jsonl is any JSON Lines file with a `text` column and 20 MB or more of real text.
"""

import json
import os
import shutil
import struct
import sys
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from timing import process, timed

from gramgap.flows import api
from gramgap.warehouse.ingestion.tokenising import train_bpe

CHARACTERS, TOKENS, VOCABULARY, REPEATS = 20_000_000, 100_000_000, 8192, 3
SEPARATOR = VOCABULARY


def first_texts(path, characters):
    with path.open(encoding="utf-8") as file:
        for line in file:
            text = json.loads(line)["text"]
            yield text
            if (characters := characters - len(text)) <= 0:
                return


def write_jsonl(path, texts):
    with path.open("w", encoding="utf-8") as file:
        file.writelines(json.dumps({"text": text}) + "\n" for text in texts)
    return path


def encode(tokenizer, texts):
    return [encoding.ids for encoding in tokenizer.encode_batch_fast(texts, add_special_tokens=False)]


def timed_ingest(folder, *paths, **options):
    shutil.rmtree(folder / "warehouse", ignore_errors=True)
    return timed(lambda: api.ingest("bench", *paths, **options, warehouse=folder / "warehouse"))


def check(corpus, tokens, documents):
    assert sum(corpus.artefact["documents"].values()) == documents
    assert len(corpus.train.tokens) + len(corpus.val.tokens) == len(tokens)
    assert corpus.train.tokens.sum() + corpus.val.tokens.sum() == tokens.sum()


def text(folder, texts, tokenizer):
    path, expected = write_jsonl(folder / "text.jsonl", texts), encode(tokenizer, texts)
    tokens = np.fromiter(chain.from_iterable(expected), np.uint16)
    work = {
        "tokenizers encode_batch_fast": lambda: timed(lambda: len(tokenizer.encode_batch_fast(texts))),
        "ingest JSON Lines": lambda: timed_ingest(folder, path, tokenizer=folder / "tokenizer.json"),
    }
    best = dict.fromkeys(work, float("inf"))
    for _ in range(2 * REPEATS):
        for name, run in work.items():
            seconds, result = run()
            best[name] = min(best[name], seconds)
        check(result, tokens, len(texts))
    for name, seconds in best.items():
        ratio = seconds / best["tokenizers encode_batch_fast"]
        print(f"{name:30} {len(tokens) / seconds / 1e6:6.2f}M tokens/s  {ratio:.2f}x the library's time")


def token_files(folder, documents, total):
    """The same documents, repeated up to `total` tokens, in each format: (name, path, options)."""
    copies = -(-total // sum(map(len, documents)))
    tokens = np.tile(np.fromiter(chain.from_iterable(documents), "<u2"), copies)
    lengths = np.tile(np.array(list(map(len, documents))), copies)
    starts = np.append(0, np.cumsum(lengths))
    table = pa.table(
        {"input_ids": pa.ListArray.from_arrays(starts.astype(np.int32), tokens.astype(np.int32))}
    )

    def files():
        path = folder / "nanogpt.bin"
        np.insert(tokens, starts[1:], SEPARATOR).tofile(path)
        yield "nanoGPT", path, {"dtype": "uint16", "separator": SEPARATOR}
        np.insert(tokens, starts[1:], SEPARATOR).astype("<u4").tofile(path)
        yield "dolma (uint32)", path, {"dtype": "uint32", "separator": SEPARATOR}
        header = struct.pack("<3I", 20240520, 1, len(tokens) + len(lengths)).ljust(1024, b"\0")
        path.write_bytes(header + np.insert(tokens, starts[:-1], SEPARATOR).tobytes())
        yield "llm.c", path, {"separator": SEPARATOR}
        np.save(path := folder / "numpy.npy", np.insert(tokens, starts[1:], SEPARATOR))
        yield "NumPy", path, {"separator": SEPARATOR}
        tokens.tofile(path := folder / "megatron.bin")
        header = b"MMIDIDX\0\0" + struct.pack("<QBQQ", 1, 8, len(lengths), len(starts))
        index = lengths.astype("<i4"), 2 * starts[:-1], np.arange(len(starts))
        path.with_suffix(".idx").write_bytes(header + b"".join(part.tobytes() for part in index))
        yield "Megatron", path, {}
        tokens.tofile(path := folder / "datatrove.ds")
        starts[1:].tofile(f"{path}.index")
        yield "datatrove", path, {"dtype": "uint16"}
        with pa.ipc.new_stream(str(path := folder / "dataset.arrow"), table.schema) as writer:
            writer.write_table(table, max_chunksize=1000)
        yield "Arrow input_ids", path, {}
        pq.write_table(table, path := folder / "dataset.parquet", row_group_size=10_000)
        yield "Parquet input_ids", path, {}

    return tokens, len(lengths), files()


def tokens(folder, texts, tokenizer):
    ids, documents, files = token_files(folder, encode(tokenizer, texts[: len(texts) // 4]), TOKENS)
    for name, path, options in files:
        os.sync()
        runs = [timed_ingest(folder, path, **options) for _ in range(REPEATS)]
        check(runs[-1][1], ids, documents)
        print(f"{name:30} {len(ids) / min(seconds for seconds, _ in runs) / 1e6:6.0f}M tokens/s")
        path.unlink()


def peak_megabytes(folder, path, **options):
    shutil.rmtree(folder / "warehouse", ignore_errors=True)
    program = (
        f"from gramgap.flows import api; api.ingest('bench', {str(path)!r}, warehouse='warehouse', "
        f"**{options})"
    )
    return process(sys.executable, "-c", program, cwd=folder)[1]


def memory(folder, texts, tokenizer):
    documents = encode(tokenizer, texts[: len(texts) // 4])
    for total in (TOKENS // 5, 2 * TOKENS):
        ids, _, files = token_files(folder, documents, total)
        _, path, options = next(files)
        print(f"nanoGPT, {len(ids) / 1e6:4.0f}M tokens {peak_megabytes(folder, path, **options):6.0f} MB")
    for copies in (1, 10):
        sample = texts[: len(texts) // 2] * copies
        peak = peak_megabytes(folder, write_jsonl(folder / "text.jsonl", sample), tokenizer="tokenizer.json")
        print(f"JSON Lines, {sum(map(len, sample)) / 1e6:4.0f}M characters {peak:6.0f} MB")


def main(path, *parts):
    texts = list(first_texts(Path(path), CHARACTERS))
    tokenizer = train_bpe(texts[::10], VOCABULARY)
    with TemporaryDirectory() as name:
        tokenizer.save(f"{name}/tokenizer.json")
        for part in (text, tokens, memory):
            if not parts or part.__name__ in parts:
                part(Path(name), texts, tokenizer)


if __name__ == "__main__":
    main(*sys.argv[1:])
