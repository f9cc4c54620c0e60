import numpy as np
import pytest
from corpora import corpus_files as files
from corpora.corpus_files import SEPARATOR, TABLES, documents_of, write_table

from gramgap.warehouse.readers.binary import CHUNK

DOCUMENTS = [[5, 0, 7, 8], [9, 5, 6], list(range(1, 21)), [7, 7, 8, 9, 5], [3]]


def padded(documents, id, left=False, length=20):
    fills = [[id] * (length - len(document)) for document in documents]
    return [fill + row if left else row + fill for row, fill in zip(documents, fills, strict=True)]


def write_rows(path, rows):
    if path.suffix == ".npy":
        np.save(path, np.array(rows))
        return path
    return write_table(path, [{"input_ids": row} for row in rows])


@pytest.mark.parametrize("name", TABLES)
@pytest.mark.parametrize("left", [False, True])
def test_a_mask_marks_padding_in_every_table(name, left, folder, ingest, refusal):
    masks = padded([[1] * len(document) for document in DOCUMENTS], 0, left)
    masks[2] = None
    rows = [
        {"input_ids": ids, "attention_mask": mask}
        for ids, mask in zip(padded(DOCUMENTS, 0, left), masks, strict=True)
    ]
    corpus = ingest(write_table(folder / name, rows))
    assert documents_of(corpus.train) == DOCUMENTS
    assert corpus.artefact["skipped"] == {"padding tokens, where attention_mask is 0": 67}
    rows[0]["attention_mask"] = [1, 1]
    assert "for each token id" in refusal(write_table(folder / name, rows))


@pytest.mark.parametrize("name", [*TABLES, "a.npy"])
@pytest.mark.parametrize(("id", "left"), [(0, False), (0, True), (-100, False)])
def test_padding_that_nothing_marks_must_be_named(name, id, left, folder, ingest, refusal):
    path = write_rows(folder / name, padded([*DOCUMENTS, []], id, left))
    assert f"--padding {id}" in refusal(path)
    assert "--padding" in refusal(path, padding=99)
    assert documents_of(ingest(path, padding=id).train) == DOCUMENTS


@pytest.mark.parametrize("name", ["a.jsonl", "a.parquet", "a.npy"])
@pytest.mark.parametrize("left", [False, True])
@pytest.mark.parametrize("padding", [None, SEPARATOR])
def test_rows_filled_out_with_the_separator_give_no_empty_documents(name, left, padding, folder, ingest):
    path = write_rows(folder / name, padded(DOCUMENTS, SEPARATOR, left))
    assert documents_of(ingest(path, separator=SEPARATOR, padding=padding).train) == DOCUMENTS


def test_rows_with_a_separator_and_other_padding(folder, ingest, refusal):
    path = write_rows(folder / "a.npy", padded([[*each, SEPARATOR] for each in DOCUMENTS], 0, length=21))
    assert "--padding 0" in refusal(path, separator=SEPARATOR)
    assert documents_of(ingest(path, separator=SEPARATOR, padding=0).train) == DOCUMENTS


@pytest.mark.parametrize(("id", "padding"), [(0, 0), (SEPARATOR, None)])
def test_packed_rows_run_on_though_the_last_is_filled_out(id, padding, folder, ingest):
    documents = [list(range(1, 71)), list(range(1, 41))]
    stream = files.flat(documents, int, after=[SEPARATOR]).tolist()
    path = write_rows(folder / "a.npy", np.reshape(padded([stream], id, length=150), (3, 50)))
    assert documents_of(ingest(path, separator=SEPARATOR, padding=padding).train) == documents


def test_a_flat_file_of_rows_filled_out_with_the_separator(folder, ingest, refusal):
    files.flat(padded(DOCUMENTS, SEPARATOR, length=21), "<u2").tofile(folder / "a.bin")
    assert documents_of(ingest(folder, dtype="uint16", separator=SEPARATOR).train) == DOCUMENTS
    assert "needs a --separator" in refusal(folder, dtype="uint16", padding=SEPARATOR)


@pytest.mark.parametrize("write", [files.megatron, files.datatrove])
def test_indexed_rows_follow_the_same_rule(write, folder, ingest, refusal):
    write(folder, padded(DOCUMENTS, 0))
    assert "--padding 0" in refusal(folder)
    assert documents_of(ingest(folder, padding=0).train) == DOCUMENTS


def test_padding_is_found_and_dropped_far_into_a_file(folder, ingest, refusal):
    rows = np.random.default_rng(0).integers(1, 999, (3 * CHUNK // 100, 100), dtype=np.uint16)
    rows[-1000:, 60:] = 0
    np.save(folder / "a.npy", rows)
    assert "--padding 0" in refusal(folder)
    assert np.array_equal(ingest(folder, padding=0).train.tokens, rows[rows > 0])


def test_runs_that_stand_anywhere_in_a_row_are_text(folder, ingest):
    rows = np.random.default_rng(0).integers(5, size=(200, 8)).repeat(4, axis=1)
    np.save(folder / "a.npy", rows)
    assert documents_of(ingest(folder).train) == rows.tolist()


@pytest.mark.parametrize("by_batch", [False, True])
def test_padding_is_found_among_rows_of_many_lengths(by_batch, folder, ingest, refusal):
    random = np.random.default_rng(0)
    documents = [random.integers(1, 500, n).tolist() for n in random.integers(10, 1000, 800)]
    rows = [each + [0] * (-len(each) % 64) for each in documents]
    if by_batch:
        batches = [documents[start : start + 16] for start in range(0, 800, 16)]
        rows = [row for batch in batches for row in padded(batch, 0, length=max(map(len, batch)))]
    path = write_rows(folder / "a.parquet", rows)
    assert "--padding 0" in refusal(path)
    assert documents_of(ingest(path, padding=0).train) == documents


def test_a_heading_or_a_rare_run_in_rows_of_many_lengths_is_text(folder, ingest):
    rows = [list(range(10, 20 + row % 50)) for row in range(200)]
    rare = [row + [7] * (4 + at) * (at < 5) for at, row in enumerate(rows)]
    for documents in ([[7] * 4 + row for row in rows], rare):
        assert documents_of(ingest(write_rows(folder / "a.parquet", documents)).train) == documents


@pytest.mark.parametrize("name", TABLES)
@pytest.mark.parametrize("padding", [None, 0])
def test_a_mask_vouches_for_its_own_row(name, padding, folder, ingest, refusal):
    rows = [{"input_ids": [7, 7, 7, 7, 8, 9], "attention_mask": [1] * 6}] * 5
    corpus = ingest(write_table(folder / name, rows), padding=padding)
    assert documents_of(corpus.train) == [[7, 7, 7, 7, 8, 9]] * 5
    rows += [{"input_ids": ids, "attention_mask": None} for ids in padded(DOCUMENTS, 99)]
    assert "--padding 99" in refusal(write_table(folder / name, rows), padding=padding)


@pytest.mark.parametrize("name", TABLES)
def test_a_mask_is_named_like_its_ids(name, folder, ingest):
    ids, mask = [5, 6, 0], [1, 1, 0]
    row = {"enc": {"input_ids": ids, "attention_mask": mask}, "bare": {"input_ids": ids}}
    path = write_table(folder / name, [row | {"chosen_input_ids": ids, "chosen_attention_mask": mask}])
    for column, kept in {"enc.input_ids": [5, 6], "chosen_input_ids": [5, 6], "bare.input_ids": ids}.items():
        assert documents_of(ingest(path, text_column=column).train) == [kept]
