"""Writers of each format, as its own tool lays it out, and plain readings of a corpus."""

import gzip
import json
import struct
from collections import Counter
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

SEPARATOR = 50256


def flat(documents, dtype, before=(), after=()):
    return np.array([token for document in documents for token in (*before, *document, *after)], dtype)


def llmc_header(count, magic=20240520, version=1):
    return struct.pack("<3I", magic, version, count).ljust(1024, b"\0")


def nanogpt(folder, documents):
    flat(documents, "<u2", after=[SEPARATOR]).tofile(folder / "data.bin")
    (folder / "meta.pkl").write_bytes(b"never loaded")
    return {"dtype": "uint16", "separator": SEPARATOR}


def dolma(folder, documents):
    flat(documents, "<u4", after=[SEPARATOR]).tofile(folder / "part-0.npy")
    dolma_borders(folder / "part-0.csv.gz", [len(document) + 1 for document in documents])
    return {"dtype": "uint32", "separator": SEPARATOR}


def dolma_borders(path, lengths):
    spans = pairwise(np.cumsum([0, *lengths]))
    rows = [f'{start},{end},"id,{row}",input.jsonl,{row}\r\n' for row, (start, end) in enumerate(spans)]
    path.write_bytes(gzip.compress("".join(rows).encode()))


def llmc(folder, documents, shards=12):
    for index, shard in enumerate(np.array_split(flat(documents, "<u2", before=[SEPARATOR]), shards)):
        (folder / f"shard_{index}.bin").write_bytes(llmc_header(len(shard)) + shard.tobytes())
    return {"separator": SEPARATOR}


def llmc_wide(folder, documents):
    tokens = flat(documents, "<u4", before=[SEPARATOR])
    (folder / "shard.bin").write_bytes(llmc_header(len(tokens), 20240801, 7) + tokens.tobytes())
    return {"separator": SEPARATOR}


def megatron(folder, documents):
    """Two sequences a document, as when sentences are split."""
    lengths = np.array([n for doc in documents for n in (len(doc) // 2, len(doc) - len(doc) // 2)], "<i4")
    offsets, firsts = 4 * (np.cumsum(lengths) - lengths), np.arange(0, len(lengths) + 1, 2)
    header = b"MMIDIDX\0\0" + struct.pack("<QBQQ", 1, 4, len(lengths), len(firsts))
    (folder / "data.idx").write_bytes(header + lengths.tobytes() + offsets.tobytes() + firsts.tobytes())
    flat(documents, "<i4").tofile(folder / "data.bin")
    return {}


def megatron_with_eod(folder, documents):
    megatron(folder, [[*document, SEPARATOR] for document in documents])
    return {"separator": SEPARATOR}


def datatrove(folder, documents):
    flat(documents, "<u2").tofile(folder / "data.ds")
    np.cumsum([len(document) for document in documents], dtype="<u8").tofile(folder / "data.ds.index")
    (folder / "data.ds.metadata").write_text(f"gpt2|2\n{sum(map(len, documents))}\n")
    return {}


def npy(folder, documents):
    np.save(folder / "data.npy", flat(documents, ">i8", after=[SEPARATOR]))
    return {"separator": SEPARATOR}


def parquet(folder, documents):
    pq.write_table(pa.table({"input_ids": documents}), folder / "data.parquet", row_group_size=50)
    return {}


def saved_dataset(folder, documents):
    table = pa.table({"input_ids": pa.array(documents, pa.list_(pa.int32()))})
    with pa.ipc.new_stream(str(folder / "data-00000-of-00001.arrow"), table.schema) as writer:
        writer.write_table(table, max_chunksize=50)
    for name in ("state.json", "dataset_info.json"):
        (folder / name).write_text("{}")
    return {}


def jsonl(folder, documents):
    write_jsonl(folder / "data.jsonl", documents, "input_ids")
    return {}


TOKEN_WRITERS = [
    *(nanogpt, dolma, llmc, llmc_wide, megatron, megatron_with_eod),
    *(datatrove, npy, parquet, saved_dataset, jsonl),
]


def write_jsonl(path, documents, key="text"):
    path.write_text("".join(json.dumps({key: document}) + "\n" for document in documents))
    return path


TABLES = ["a.jsonl", "a.json", "a.parquet", "a.arrow"]


def write_table(path, rows):
    if path.suffix == ".jsonl":
        path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    elif path.suffix == ".json":
        path.write_text(json.dumps(rows, indent=1))
    elif path.suffix == ".parquet":
        pq.write_table(pa.Table.from_pylist(rows), path)
    else:
        table = pa.Table.from_pylist(rows)
        with pa.ipc.new_stream(str(path), table.schema) as writer:
            writer.write_table(table)
    return path


def random_documents(count, seed=0, vocabulary=50000, longest=30):
    random = np.random.default_rng(seed)
    return [random.integers(vocabulary, size=n).tolist() for n in random.integers(longest, size=count)]


def documents_of(split):
    return [split.tokens[start:end].tolist() for start, end in pairwise(split.starts)]


def texts_of(corpus, split="train"):
    return [corpus.decode(document) for document in documents_of(corpus.split(split))]


def contexts_of(documents, order=3):
    return Counter(tuple(doc[at - order : at]) for doc in documents for at in range(order, len(doc)))
