import struct
import time
import tracemalloc

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from corpora import corpus_files as files
from corpora.corpus_files import SEPARATOR, documents_of, llmc_header, random_documents

from gramgap.warehouse.readers.binary import CHUNK

# An empty first document, ones shorter than any order, ids past int16, duplicates, an empty last.
DOCUMENTS = [[], [7], [40000, 65535], *random_documents(200), [7], []]


@pytest.mark.parametrize("write", files.TOKEN_WRITERS)
def test_every_format_gives_the_same_documents_and_split(write, folder, ingest, tmp_path):
    options = write(folder, DOCUMENTS)
    assert documents_of(ingest(folder, **options).train) == DOCUMENTS

    split = ingest(folder, **options, val_fraction=0.2)
    reference = ingest(files.write_jsonl(tmp_path / "a.jsonl", DOCUMENTS, "input_ids"), val_fraction=0.2)
    assert 20 < len(split.val.documents) < 70
    assert documents_of(split.val) == documents_of(reference.val)
    assert documents_of(split.train) == documents_of(reference.train)


@pytest.mark.parametrize("write", [files.nanogpt, files.llmc, files.megatron_with_eod, files.datatrove])
def test_documents_run_across_the_chunks_in_which_files_are_read(write, folder, ingest):
    lengths = [CHUNK - 1, 0, 1, CHUNK + 5, 3]
    documents = [(np.arange(length) % 999 + length % 7).tolist() for length in lengths]
    options = write(folder, documents)
    assert documents_of(ingest(folder, **options).train) == documents
    dealt = ingest(folder, **options, val_fraction=0.5)
    both = np.append(dealt.train.tokens, dealt.val.tokens)
    assert np.array_equal(np.sort(both), np.sort(files.flat(documents, int)))


def test_a_document_spans_two_shards_and_the_last_needs_no_separator(folder, ingest):
    np.array([9, 1, 2], "<u2").tofile(folder / "part2.bin")
    np.array([3, 9, 4, 5], "<u2").tofile(folder / "part10.bin")
    corpus = ingest(folder / "part*.bin", dtype="uint16", separator=9)
    assert documents_of(corpus.train) == [[], [1, 2, 3], [4, 5]]


def test_a_shard_may_begin_inside_a_document(folder, ingest):
    (folder / "a.bin").write_bytes(llmc_header(4) + np.array([1, 2, 9, 3], "<u2").tobytes())
    assert documents_of(ingest(folder, separator=9).train) == [[1, 2], [3]]


@pytest.mark.parametrize("order", "CF")
def test_rows_of_an_array_are_documents_unless_a_separator_is_named(order, folder, ingest):
    np.save(folder / "a.npy", np.array([[1, 2, 9], [3, 4, 5], [6, 9, 7]], order=order))
    assert documents_of(ingest(folder).train) == [[1, 2, 9], [3, 4, 5], [6, 9, 7]]
    assert documents_of(ingest(folder, separator=9).train) == [[1, 2], [3, 4, 5, 6], [7]]


def test_packed_and_padded_rows(folder, ingest):
    rows = {"input_ids": [[9, 1, 9, 2, 9], [3, 4, 0, 0, 0]], "attention_mask": [[1] * 5, [1, 1, 0, 0, 0]]}
    pq.write_table(pa.table({**rows, "source": ["web", "code"]}), folder / "a.parquet")
    corpus = ingest(folder, separator=9)
    assert documents_of(corpus.train) == [[1], [2], [3, 4]]
    assert corpus.train.documents["source"].to_pylist() == ["web", "web", "code"]
    assert corpus.artefact["skipped"] == {"padding tokens, where attention_mask is 0": 3}


def test_wide_ids_that_come_late_widen_all_that_came_before(folder, ingest, tmp_path):
    np.save(folder / "1.npy", np.array([[1, 65535]]))
    np.save(folder / "2.npy", np.array([[65536, 2**31 - 2]]))
    corpus = ingest(folder, files.write_jsonl(tmp_path / "val.jsonl", [[5]], "input_ids"))
    assert corpus.vocab_size == 2**31 - 1
    assert documents_of(corpus.train) == [[1, 65535], [65536, 2**31 - 2]]
    assert documents_of(corpus.val) == [[5]]


@pytest.mark.parametrize("name", ["data", "data.idx", "data.bin", "data.*"])
def test_megatron_goes_by_prefix_or_either_file(name, folder, ingest):
    files.megatron(folder, DOCUMENTS)
    assert documents_of(ingest(folder / name).train) == DOCUMENTS


IDS = np.random.default_rng(0).integers(50000, size=64)


@pytest.mark.parametrize(
    ("content", "options", "cause"),
    [
        (IDS.astype("<u2").tobytes(), {}, "--dtype"),
        (IDS.astype("<u4").tobytes(), {"dtype": "uint16"}, "Try --dtype uint32"),
        ((IDS * 4).astype("<u4").tobytes(), {"dtype": "uint16"}, "Try --dtype uint32"),
        (IDS.astype("<u2").tobytes(), {"dtype": "uint32"}, "Try --dtype uint16"),
        (b"12345", {"dtype": "uint16"}, "no multiple of the 2"),
        (b"", {"dtype": "uint16"}, "empty"),
        (IDS.astype("<u2").tobytes(), {"dtype": "uint16", "vocab_size": 100}, "outside a vocabulary of 100"),
        (IDS.astype("<u2").tobytes(), {"dtype": "int16"}, "token id -"),
        (llmc_header(5) + bytes(8), {}, "counts 5 tokens"),
        (llmc_header(4) + bytes(8), {"dtype": "uint32"}, "records its dtype as uint16"),
        (llmc_header(4, version=2) + bytes(8), {}, "version 2"),
        (llmc_header(4, magic=20240522) + bytes(8), {}, "not a corpus"),
        (llmc_header(4)[:100], {}, "inside its llm.c header"),
        (b"PAR1 and no more", {}, "cannot be read as parquet"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_token_file_is_refused_with_its_cause(content, options, cause, folder, refusal):
    (folder / "a.bin").write_bytes(content)
    assert cause in refusal(folder / "a.bin", **options)


def test_datatrove_without_metadata_asks_for_the_dtype(folder, ingest, refusal):
    files.datatrove(folder, DOCUMENTS)
    (folder / "data.ds.metadata").unlink()
    assert "--dtype" in refusal(folder)
    assert documents_of(ingest(folder, dtype="uint16").train) == DOCUMENTS


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return self.path.touch, ()


def test_nothing_is_unpickled(folder, refusal):
    np.save(folder / "a.npy", np.array([Trap(folder / "sprung")]))
    assert "a.npy" in refusal(folder)
    assert not (folder / "sprung").exists()


def absurd_npy(path, shape):
    with path.open("wb") as file:
        np.lib.format.write_array_header_1_0(file, {"descr": "<u2", "fortran_order": False, "shape": shape})


def absurd_megatron(path):
    path.touch()
    path.with_suffix(".idx").write_bytes(b"MMIDIDX\0\0" + struct.pack("<QBQQ", 1, 8, 2**40, 2**63))


def absurd_datatrove(path):
    files.datatrove(path.parent, [[1]])
    np.array([2**64 - 1], "<u8").tofile(f"{path}.index")


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("a.bin", lambda path: path.write_bytes(llmc_header(2**32 - 1))),
        ("a.npy", lambda path: absurd_npy(path, (2**50,))),
        ("a.npy", lambda path: absurd_npy(path, (2**70, 2**70))),
        ("a.npy", lambda path: absurd_npy(path, (2**50, 0))),
        ("a.bin", absurd_megatron),
        ("data.ds", absurd_datatrove),
        ("a.jsonl", lambda path: path.write_bytes(b'{"text": "'.ljust(40_000_000, b"a"))),
    ],
)
def test_absurd_sizes_are_refused_quickly_and_in_little_memory(name, write, folder, refusal):
    write(folder / name)
    with (folder / name).open("r+b") as file:
        file.truncate(1 << 35)  # sparse; hashing it first would take half a minute
    tracemalloc.start()
    started = time.process_time()
    message = refusal(folder / name)
    seconds, peak = time.process_time() - started, tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert name.split(".")[0] + "." in message
    assert seconds < 2 and peak < 200e6


def test_a_separator_that_never_occurs_is_pointed_out(folder, ingest):
    files.nanogpt(folder, DOCUMENTS)
    notes = ingest(folder, dtype="uint16", separator=SEPARATOR + 1).artefact["notes"]
    assert any("never divides" in note for note in notes)
