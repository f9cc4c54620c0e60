"""Which files a folder or a glob stands for."""

import gzip
import json

import numpy as np
import pytest
from corpora import corpus_files as files
from corpora.corpus_files import SEPARATOR, documents_of, random_documents, texts_of, write_jsonl, write_table

DOCUMENTS = [[], [7], *random_documents(60)]


def write_texts(folder, *names):
    """Each file holds its own name."""
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        if name.endswith(".jsonl"):
            write_jsonl(folder / name, [name])
        else:
            (folder / name).write_text(name)


@pytest.mark.parametrize(
    "names", [["."], ["**/*.txt"], ["**"], ["v2", "latest", "v2/../v2/a.txt", "[lv]*/*.txt"]]
)
def test_each_real_file_is_read_once(names, folder, ingest, tmp_path):
    write_texts(folder, "v2/a.txt", "v2/b.txt")
    write_texts(tmp_path, "outside.txt")
    for link, target in {
        "latest": "v2",
        "v2/here": ".",
        "v2/up": "..",
        "above": "..",
        "v2/0.txt": "b.txt",
    }.items():
        (folder / link).symlink_to(target)
    (folder / "v2/loop").symlink_to("loop")
    (folder / "v2/c.txt").hardlink_to(folder / "v2/a.txt")
    paths = [folder / name for name in names]
    assert texts_of(ingest(paths, vocab_size=256)) == ["v2/a.txt", "v2/b.txt"]


def test_a_link_is_followed_where_it_is_the_only_way_to_a_file(folder, ingest):
    write_texts(folder, ".store/a.txt", "blobs/0f3a")
    (folder / "data").symlink_to(".store")
    (folder / "b.txt").symlink_to("blobs/0f3a")
    assert texts_of(ingest(folder, vocab_size=256)) == ["blobs/0f3a", ".store/a.txt"]


def test_no_file_is_on_both_sides(folder, ingest, refusal, tmp_path):
    write_texts(folder, "train.txt", "valid.txt")
    (tmp_path / "link.txt").hardlink_to(folder / "valid.txt")
    for val in (folder / "valid.txt", tmp_path / "link.txt"):
        corpus = ingest(folder, val, vocab_size=256)
        assert (texts_of(corpus), texts_of(corpus, "val")) == (["train.txt"], ["valid.txt"])
    assert "also a file of --val" in refusal(folder / "valid.txt", tmp_path / "link.txt")


@pytest.mark.parametrize(
    "names",
    [
        ["train.txt", "valid.txt"],
        ["ptb.train.txt", "ptb.test.txt"],
        ["train/pos/1.txt", "test/neg/2.txt"],
        ["trainingSet.txt", "heldOut.txt"],
        ["corpus.txt", "dev.txt"],
        ["train.jsonl", "dev.jsonl"],
        ["c4-train.00000-of-01024.jsonl", "c4_eval.jsonl"],
        ["00.jsonl", "val.jsonl"],
        ["train_full.txt", "val_small.txt"],
        ["TinyStories-train-10M.txt", "TinyStories-valid.txt"],
        ["openwebtext_train.txt", "owt_valid.txt"],
        ["train_10M/a.txt", "dev/a.txt"],
        ["train_clean/a.txt", "val/a.txt"],
        ["corpus.txt", "corpus_val.txt"],
        ["tr0.jsonl", "corpus_valid0.jsonl"],
        ["a.txt", "valid.txt", *(f"{letter}.txt" for letter in "bcdefghijkl")],
    ],
)
def test_a_folder_with_its_own_split_is_never_pooled_unasked(names, folder, ingest, refusal):
    write_texts(folder, *names)
    paths = [folder / name for name in names]
    for message in (refusal(folder), refusal(folder / "**/*.*"), refusal(paths, val_fraction=None)):
        assert "--val" in message and names[1] in message
    assert texts_of(ingest(paths, vocab_size=256, val_fraction=0)) == names


def test_a_test_set_left_in_train_is_refused(folder, refusal):
    write_texts(folder, "train.txt", "valid.txt", "test.txt")
    assert "test.txt" in refusal(folder, folder / "valid.txt")


@pytest.mark.parametrize(
    "names",
    [
        ["night train.txt", "the acid test.txt"],
        ["eval.py", "train.py"],
        ["dev/a.md", "user/a.md"],
        ["Night_train.txt", "Turing_test.txt", "Val_Kilmer.txt", *(f"{c}.txt" for c in "abcdefghij")],
    ],
)
def test_a_word_in_a_title_is_no_split(names, folder, ingest):
    write_texts(folder, *names)
    assert texts_of(ingest(folder, format="text", vocab_size=256)) == names


@pytest.mark.parametrize("others", [[], ["requirements.txt"], ["docs/a.md"]])
def test_source_code_is_never_passed_over_for_its_readme(others, folder, ingest, refusal):
    names = sorted(["Makefile", "README.md", "src/a.py", "src/b.rs", *others])
    write_texts(folder, *names, "src/__pycache__/a.pyc")
    (folder / "logo.png").write_bytes(b"\x89PNG\0")
    assert "--format text" in refusal(folder)
    assert texts_of(ingest(folder, format="text", vocab_size=256)) == names


def test_a_script_beside_a_corpus_is_left_out(folder, ingest):
    write_texts(folder, "get.py", "LICENSE")
    (folder / "a.txt").write_text("words " * 20)
    assert texts_of(ingest(folder, vocab_size=256)) == ["words " * 20]


def save_to_disk(folder, texts):
    folder.mkdir(exist_ok=True)
    names = [f"data-{shard:05}-of-{len(texts):05}.arrow" for shard in range(len(texts))]
    for name, text in zip(names, texts, strict=True):
        write_table(folder / name, [{"text": text}])
    (folder / "state.json").write_text(json.dumps({"_data_files": [{"filename": name} for name in names]}))
    return names


@pytest.mark.parametrize("name", [".", "*", "*.arrow"])
def test_a_dataset_saved_twice_is_what_its_state_lists(name, folder, ingest, refusal):
    save_to_disk(folder, ["stale"] * 3)
    shards = save_to_disk(folder, ["a", "b"])
    assert texts_of(ingest(folder / name, vocab_size=256)) == ["a", "b"]
    (folder / shards[1]).unlink()
    assert f"{shards[1]}, which is missing" in refusal(folder / name)


def test_a_split_that_a_later_save_dropped_is_left_out(folder, ingest):
    save_to_disk(folder / "extra", ["stale"])
    save_to_disk(folder / "train", ["a"])
    (folder / "dataset_dict.json").write_text('{"splits": ["train"]}')
    assert texts_of(ingest(folder, vocab_size=256)) == ["a"]


@pytest.mark.parametrize("name", [".", "*", "part-0.npy"])
def test_dolma_documents_end_where_the_file_beside_them_says(name, folder, ingest, refusal):
    np.array([1, 2, 9, 3, 4, 5, 6, 9], "<u4").tofile(folder / "part-0.npy")
    files.dolma_borders(folder / "part-0.csv.gz", [3, 2, 3])
    first = ingest(folder / name, separator=9)
    assert documents_of(first.train) == [[1, 2], [3, 4], [5, 6]]
    assert "Give --dtype uint32" in refusal(folder / name, dtype="uint16")
    files.dolma_borders(folder / "part-0.csv.gz", [3, 5])
    assert documents_of(ingest(folder / name, separator=9).train) == [[1, 2], [3, 4, 5, 6]]
    files.dolma_borders(folder / "part-0.csv.gz", [3, 2])
    assert "part-0.csv.gz counts" in refusal(folder / name, format="olmo", dtype="uint32")


@pytest.mark.parametrize("name", [".", "*", "web.ds.metadata"])
def test_a_merged_datatrove_folder_has_a_totals_file(name, folder, ingest):
    for shard, documents in enumerate([DOCUMENTS[:30], DOCUMENTS[30:]]):
        files.datatrove(folder, documents)
        for path in list(folder.glob("data.*")):
            path.rename(folder / path.name.replace("data.", f"{shard:03}_web.", 1))
    (folder / "web.ds.metadata").write_text(f"gpt2|2\n{sum(map(len, DOCUMENTS))}\n1 kT")
    assert documents_of(ingest(folder / name).train) == DOCUMENTS


@pytest.mark.parametrize("pattern", ["data-{:05}-of-00002.bin", "data.bin.{:02}"])
@pytest.mark.parametrize("name", [".", "data*", "data", "data.idx"])
def test_megatron_slices_are_one_file(pattern, name, folder, ingest, refusal):
    files.megatron_with_eod(folder, DOCUMENTS)
    whole = (folder / "data.bin").read_bytes()
    slices = [folder / pattern.format(index) for index in range(3)]
    for path, part in zip(slices, [whole[:101], whole[101:999], whole[999:]], strict=True):
        path.write_bytes(part)
    assert documents_of(ingest(folder / name, separator=SEPARATOR).train) == DOCUMENTS
    (folder / "data.bin").unlink()
    first = ingest(folder / name, separator=SEPARATOR)
    assert documents_of(first.train) == DOCUMENTS
    assert "Name the index" in refusal(slices[0])
    slices[2].write_bytes(whole[999:-4] + bytes(4))
    assert ingest(folder / name, separator=SEPARATOR).id != first.id
    slices[1].unlink()
    assert "2 in all" in refusal(folder / name)


@pytest.mark.parametrize("fixtures", [["a.parquet"], ["a.jsonl", "b.jsonl", "c.jsonl"]])
def test_source_code_is_never_passed_over_for_a_fixture(fixtures, folder, ingest, refusal):
    write_texts(folder, "README.md", "get.py", "clean.py")
    for name in fixtures:
        write_table(folder / name, [{"text": "a row"}])
    assert texts_of(ingest(folder, vocab_size=256)) == ["a row"] * len(fixtures)
    for index in range(30):
        (folder / f"m{index}.py").write_text("x = 1\n" * 50)
    assert "--format text" in refusal(folder)


def test_a_file_beside_its_compressed_copy_is_refused(folder, ingest, refusal):
    (folder / "a.jsonl.gz").write_bytes(gzip.compress(write_jsonl(folder / "a.jsonl", ["a"]).read_bytes()))
    assert "count twice" in refusal(folder) and "count twice" in refusal(folder / "a.*")
    assert texts_of(ingest(folder / "*.gz", vocab_size=256)) == ["a"]


@pytest.mark.parametrize(
    ("write", "name"),
    [(files.dolma, "part-0.npy"), (files.megatron, "data.bin"), (files.datatrove, "data.ds")],
)
def test_a_linked_shard_keeps_the_borders_beside_the_real_file(write, name, folder, ingest, tmp_path):
    write(folder, DOCUMENTS)
    link = tmp_path / "links" / f"other-{name}"
    link.parent.mkdir()
    link.symlink_to(folder / name)
    assert documents_of(ingest(link.parent).train) == documents_of(ingest(folder).train)
