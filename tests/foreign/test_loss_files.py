"""Files of loss rows: how they may be written, and which row is named when they are wrong."""

import lzma
import tempfile

import numpy as np
import polars as pl
import pyarrow as pa
import pytest
from support import ingest_ids

from gramgap.kernels.errors import GramgapError
from gramgap.warehouse.readers import batches, losses
from gramgap.warehouse.readers.compression import COMPRESSED

HEADER = "step,split,doc,pos,loss\n"


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    folder = tmp_path_factory.mktemp("corpus")
    return ingest_ids(
        folder, "hand", [[1, 2, 3, 4], [2, 3, 4, 1]], [[1, 2, 3, 1]], warehouse=folder / "warehouse"
    )


@pytest.fixture(params=[2, 1000], autouse=True)
def batch_rows(request, monkeypatch):
    for module in batches, losses:
        monkeypatch.setattr(module, "BATCH_ROWS", request.param)


@pytest.fixture
def read(corpus, tmp_path):
    def read(content, name="rows [1]*?.csv"):
        (path := tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        probes = losses.read_loss_probes(path, corpus)
        return [(each.step, each.split, each.place.tolist(), each.losses.tolist()) for each in probes]

    return read


def delimited(delimiter, *rows):
    return "\n".join([HEADER.replace(",", " ").strip(), *rows]).replace(" ", delimiter)


@pytest.mark.parametrize(("suffix", "codec"), COMPRESSED.items())
def test_a_compressed_csv_is_read_and_a_cut_one_refused(read, suffix, codec):
    text = f"{HEADER}1,val,0,3,2\n".encode()
    packed = lzma.compress(text) if codec == "xz" else None
    if packed is None:
        with pa.CompressedOutputStream(sink := pa.BufferOutputStream(), codec) as stream:
            stream.write(text)
        packed = sink.getvalue().to_pybytes()
    assert read(packed, f"rows.csv{suffix}") == [(1, "val", [3], [2])]
    with pytest.raises(GramgapError, match="cannot be read"):
        read(packed[:-6], f"rows.csv{suffix}")


@pytest.mark.parametrize("delimiter", ";\t")
@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("1.000 val 0 3 2", "step is '1.000'"),
        ("1,000 val 0 3 2", "step is '1,000'"),
        ("12.500 val 0 3 2", "step is '12.500'"),
        ("1 train 1.000 3 2", "doc is '1.000'"),
        ("1 train 0 2,000 2", "pos is '2,000'"),
        ("1 val 0 3 1.250", "loss is '1.250'"),  # as the last row has a decimal comma
    ],
)
def test_a_mark_that_may_be_of_thousands_is_refused(read, delimiter, row, cause):
    with pytest.raises(GramgapError, match=f"line 3: {cause}, which is ambiguous"):
        read(delimited(delimiter, "1 val 0 0 1", row, "1 val 0 1 0,5"))


@pytest.mark.parametrize(
    ("delimiter", "rows"),
    [
        (";", ["1.0 val 0.000 0 1.250", "1,0 val 0 1 0.5"]),
        (";", ["1.0000 val 0 0 1,250", "1 val 0 1 0,5"]),
        (";", ["1 val 0 0 1,25", "1 val 0 1 0.500"]),
        ("\t", ["1 val 0 0 1,250", "1e0 val 0 1 5,0e-1"]),
        (",", ["1.000 val 0.000 0.000 1.250", "1.000 val 0.000 1.000 0.500"]),
    ],
)
def test_numbers_with_one_reading_are_read(read, delimiter, rows):
    assert read(delimited(delimiter, *rows)) == [(1, "val", [0, 1], [1.25, 0.5])]


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        (["9 val 0 0 1", "1 val 0 0 1", "9 val 0 0 1", "1 val 0 0 1", "x val 0 0 1"], "line 4 .* at step 9"),
        (["1 train 1 2 1", "1 val 0 1 1", "1 train 1 2 1"], "line 4 .* document 1, pos 2 is scored twice"),
        (["1 val 0 0 1", "1 val 0 1 x", "x val 0 0 1", "1 val 0 0 1"], "line 3: loss is 'x'"),
        (["1 val 0 9 1", "1 test 0 0 1"], "line 2 .* no pos 9"),
        (["", "", "", "1 val 0 0 1", "", "-1 val 0 0 1"], "line 7: step is '-1'"),
        (["2147483648 val 0 0 1"], "line 2: step is '2147483648'"),
        ([], "holds no rows"),
        (["", ""], "holds no rows"),
    ],
)
def test_the_first_faulty_line_is_named_whatever_its_fault(read, rows, cause):
    with pytest.raises(GramgapError, match=cause):
        read(delimited(",", *rows))


def test_a_title_above_the_header_is_named(read):
    with pytest.raises(GramgapError, match="no column 'step': its header holds 'My losses'"):
        read(f"My losses\n{HEADER}1,val,0,0,1")


def test_a_line_break_in_quotes_counts_as_a_line(read):
    text = '\nrow,target,step,split,doc,pos,loss\n"a\n\nb",1,1,val,0,0,1\n"""",2,1,val,0,1,1\n'
    assert read(text) == [(1, "val", [0, 1], [1, 1])]
    with pytest.raises(GramgapError, match=r"line 7 .* the target is 9, but val document 0 has 3 at pos 2"):
        read(f"{text},9,1,val,0,2,1")


@pytest.mark.parametrize("write", [pl.DataFrame.write_csv, pl.DataFrame.write_parquet])
def test_shuffled_rows_come_out_as_ordered_probes(corpus, tmp_path, monkeypatch, write):
    (scratch := tmp_path / "it's [scratch]*").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    expected = [(step, split, size) for step in (0, 9, 10) for split, size in (("train", 8), ("val", 4))]
    rows = [
        (step, split, *divmod(place, 4), step + place / 8, place + 1)
        for step, split, size in expected
        for place in range(size)
    ]
    table = pl.DataFrame(rows, ["step", "split", "doc", "pos", "loss", "visible"], orient="row")
    table = table.cast({"split": pl.Categorical}).sample(fraction=1, shuffle=True, seed=0)
    write(table, path := tmp_path / "rows")
    for probe, (step, split, size) in zip(losses.read_loss_probes(path, corpus), expected, strict=True):
        place = np.arange(size)
        assert probe[:2] == (step, split)
        for got, right in zip(
            probe[2:], [place, np.int32(place + 1), np.float32(step + place / 8)], strict=True
        ):
            np.testing.assert_array_equal(got, right, strict=True)
    write(pl.concat([table, table.head(1)]), path)
    with pytest.raises(GramgapError, match=r"(row 37|line 38) .* scored twice"):
        next(losses.read_loss_probes(path, corpus))
    assert not list(scratch.iterdir())


@pytest.mark.parametrize(
    ("column", "cause"),
    [
        ({"split": [b"\xff"]}, "cannot be read"),
        ({"pos": [[0]]}, "holds lists"),
        ({"pos": [0.5]}, "pos is 0.5"),
    ],
)
def test_a_parquet_column_of_another_kind_is_refused(corpus, tmp_path, column, cause):
    row = {"step": [1], "split": ["val"], "doc": [0], "pos": [0], "loss": [1.0]}
    pl.DataFrame(row | column).write_parquet(path := tmp_path / "rows.parquet")
    with pytest.raises(GramgapError, match=cause):
        next(losses.read_loss_probes(path, corpus))
