"""Whatever the bytes, a binary reader gives the right tokens or a clear error."""

from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pytest
from corpora import corpus_files as files
from hypothesis import given, settings
from hypothesis import strategies as st

from gramgap.kernels.errors import GramgapError
from gramgap.warehouse.readers.discovery import discover
from gramgap.warehouse.readers.records import Reading
from gramgap.warehouse.readers.stream import DocumentStream

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=40)
corpora = st.lists(st.lists(st.integers(256, 50000), max_size=6), min_size=1, max_size=6).filter(any)


def read(path, options):
    ids, ends = [], [0]
    for record in DocumentStream(discover([path], None, None)[0], Reading(**options, vocab_size=50257)):
        ends += (record.ends + len(ids)).tolist()
        ids += record.ids.tolist()
    assert ends == sorted(ends) and ends[-1] == len(ids)
    return [ids[start:end] for start, end in pairwise(ends)]


@pytest.mark.parametrize("write", [files.nanogpt, files.llmc, files.megatron, files.datatrove, files.npy])
@seeded
@given(documents=corpora)
def test_sound_files_round_trip(write, documents):
    with TemporaryDirectory() as name:
        assert read(name, write(Path(name), documents)) == documents


@pytest.mark.parametrize(
    ("write", "data", "victim", "header"),
    [
        (files.llmc_wide, "shard.bin", "shard.bin", 16),
        (files.npy, "data.npy", "data.npy", 128),
        (files.megatron, "data.bin", "data.idx", None),
        (files.datatrove, "data.ds", "data.ds.index", None),
        (files.datatrove, "data.ds", "data.ds.metadata", None),
    ],
)
@settings(seeded, max_examples=120)
@given(documents=corpora, draw=st.data())
def test_a_damaged_header_or_index_never_changes_the_tokens(write, data, victim, header, documents, draw):
    with TemporaryDirectory() as name:
        folder = Path(name)
        options = write(folder, documents)
        content = bytearray((folder / victim).read_bytes())
        if draw.draw(st.booleans()):
            content[draw.draw(st.integers(0, (header or len(content)) - 1))] = draw.draw(st.integers(0, 255))
        else:
            size = draw.draw(st.integers(0, len(content) + 16))
            content = content[:size].ljust(size, b"\1")
        (folder / victim).write_bytes(content)
        try:
            found = read(folder / data, options)
        except GramgapError as error:
            assert name in str(error)
        else:  # an index has no checksum, so a border may move unseen; a token may not
            assert np.array_equal(files.flat(found, int), files.flat(documents, int))
