import csv
import io
import json
import lzma

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from corpora.corpus_files import TABLES, texts_of, write_jsonl, write_table

TEXTS = ["", 'He said "yes", twice;\nthen left.\n', "Привет, 世界 🌍 \u2028 مرحبا", " \tindented\x1b[0m"]
SOURCES = ["web", "books", None, "web"]
ROWS = [{"text": text, "source": source} for text, source in zip(TEXTS, SOURCES, strict=True)]
JSONL = "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in ROWS)


def as_csv(delimiter=",", header=("text", "source")):
    file = io.StringIO()
    csv.writer(file, delimiter=delimiter, lineterminator="\n").writerows([header, *map(dict.values, ROWS)])
    return file.getvalue()


def from_windows(text):
    return ("\ufeff" + text.replace("\n", "\r\n")).encode()


def in_arrow_file():
    sink, table = io.BytesIO(), pa.Table.from_pylist(ROWS)
    with pa.ipc.new_file(sink, table.schema) as writer:
        writer.write_table(table)
    return sink.getvalue()


def in_parquet(kind):
    sink = io.BytesIO()
    pq.write_table(pa.table({"Text": pa.array(TEXTS, kind), "source": SOURCES}), sink)
    return sink.getvalue()


@pytest.mark.parametrize(
    ("name", "content", "options"),
    [
        ("a.jsonl", JSONL.encode(), {}),
        ("A.JSONL", from_windows("\n" + JSONL.replace('"text"', '"Text"') + "\n \n"), {}),
        ("a.json.gz", pa.compress(JSONL.encode(), "gzip", asbytes=True), {}),
        ("a.jsonl.zst", pa.compress(JSONL.encode(), "zstd", asbytes=True), {}),
        ("a.jsonl.xz", lzma.compress(JSONL.encode()), {}),
        ("a.csv.xz", lzma.compress(as_csv().encode()), {}),
        ("a.json", json.dumps(ROWS).encode(), {}),
        ("a.json", from_windows("\n" + json.dumps(ROWS, indent=2)), {}),
        ("a.json", "".join(json.dumps(row, indent=2) for row in ROWS).encode(), {}),
        ("a.jsonl", JSONL.encode("utf-16"), {"encoding": "utf-16"}),
        ("a.data", JSONL.replace('"text"', '"body"').encode(), {"format": "jsonl", "text_column": "body"}),
        ("a.csv", as_csv().encode(), {}),
        ("a.csv", from_windows("\n" + as_csv(";", (" TEXT", "Source")) + ";\n\n"), {}),
        ("a.tsv", as_csv("\t").encode(), {}),
        ("a.parquet", in_parquet(pa.large_string()), {}),
        ("no suffix", in_parquet(pa.dictionary(pa.int32(), pa.string())), {}),
        ("a.arrow", in_arrow_file(), {}),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_tables_as_people_save_them(name, content, options, folder, ingest):
    (folder / name).write_bytes(content)
    corpus = ingest(folder / name, vocab_size=260, **options)
    assert texts_of(corpus) == TEXTS
    assert corpus.train.documents["source"].to_pylist() == SOURCES


def test_a_folder_of_text_is_read_in_natural_order(folder, ingest):
    (folder / "part").mkdir()
    for name, text in zip(["2.txt", "10.TXT", "11.md", "part/1.txt"], TEXTS, strict=True):
        (folder / name).write_bytes(from_windows(text))
    (folder / ".DS_Store").write_bytes(b"\0")
    (folder / "cover.png").write_bytes(b"\x89PNG")
    corpus = ingest(folder, vocab_size=260)
    assert texts_of(corpus) == TEXTS
    assert "Skipped files in a folder that are not text: 1." in corpus.artefact["notes"]
    assert sum(corpus.artefact["skipped"].values()) == 2


def test_what_is_skipped_is_counted_by_reason(folder, ingest):
    (folder / "a.jsonl").write_text('{"text": "a"}\n\n{"text": null}\n\n{"text": "b"}')
    pq.write_table(pa.table({"text": [None, "c"]}), folder / "b.parquet")
    corpus = ingest([folder / "a.jsonl", folder / "b.parquet"])
    assert texts_of(corpus) == ["a", "b", "c"]
    assert corpus.artefact["skipped"] == {"blank lines": 2, "rows whose document is null": 2}


def test_nanochat_keeps_its_last_shard_for_val(folder, ingest):
    for index in range(11):
        pq.write_table(pa.table({"text": [f"shard {index}"]}), folder / f"shard_{index}.parquet")
    corpus = ingest(folder, format="nanochat", val_fraction=None)
    assert (len(corpus.train.documents), texts_of(corpus, "val")) == (10, ["shard 10"])


@pytest.mark.parametrize(
    ("name", "content", "parts"),
    [
        ("a.txt", "one\ntwo\ncafé".encode("cp1252"), ["line 3", "0xe9", "--encoding"]),
        ("a.txt", b"a\n" * 600_000 + b"\xff", ["line 600001"]),
        ("a.txt", "no mark".encode("utf-16-le"), ["line 1", "--encoding"]),
        ("a.txt.gz", pa.compress(b"cut short" * 99, "gzip", asbytes=True)[:-9], ["whole"]),
        ("a.jsonl", b'{"text": "a"}\n{"text": "b', ["line 2", "Unterminated string"]),
        ("a.jsonl", b'{"text": "a"}\n{"body": "b"}', ["line 2", "'body'", "--text-column"]),
        ("a.jsonl", b'{"text": 5}', ["line 1", "neither text nor"]),
        ("a.jsonl", b'{"input_ids": [1.5]}', ["line 1", "neither text nor"]),
        ("a.jsonl", b'{"input_ids": [100000000000000000000]}', ["line 1"]),
        ("a.jsonl", b'{"text": "\\ud83d"}', ["line 1", "surrogate"]),
        ("a.json", b'[{"text": "a"},\n{"text": "b"}', ["line 2", "ends inside the array"]),
        ("a.json", b'[{"text": "a"},\n\n{"text": b}]', ["line 3", "Expecting value"]),
        ("a.json", b'[{"text": "a"}]\n[{"text": "b"}]', ["line 2", "more follows"]),
        ("a.json", b'[\n{"text": "a"},\n{"body": "b"}]', ["line 3", "--text-column"]),
        ("a.jsonl", b'{"messages": [{"score": 1}]}', ["line 1", "no chat message"]),
        ("a.txt.xz", lzma.compress(b"cut short" * 99)[:-9], ["whole"]),
        ("a.jsonl.xz", lzma.compress(b'{"text": "a"}').replace(b"text", b"test"), ["whole"]),
        ("a.txt.xz", b"not compressed at all", ["whole"]),
        ("a.tsv", b'id\ttext\n1\ta\n2\t"opens\n3\tcloses"\n', ["line 3", "double quote"]),
        ("a.tsv", b'id\ttext\n1\t"Hello"\n2\tb\n', ["line 2", "double quote"]),
        ("a.jsonl", b"[" * 100_000, ["line 1"]),
        ("a.csv", b'text\n"a\nb"\nc, d\n', ["line 4", "2 fields"]),
        ("a.csv", b'id,text\n1,"never closed\n2,b\n', ["line 2", "double quotes"]),
        ("a.csv", b"text,text\na,b\n", ["line 1", "2 columns"]),
        ("a.csv", b"id;body\n1;a\n", ["'body'", "--text-column"]),
        ("a.xyz", b"words", ["--format"]),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_is_refused_with_its_line_and_cause(name, content, parts, folder, refusal):
    (folder / name).write_bytes(content)
    message = refusal(folder / name)
    assert all(part in message for part in [name, *parts]), message


@pytest.mark.parametrize("name", ["a.txt", "a.jsonl", "a.csv"])
def test_missing_and_empty_files(name, folder, refusal, tmp_path):
    assert name in refusal(folder / name)
    (folder / name).touch()
    assert name in refusal(folder / name) and "empty" in refusal(folder)
    assert "empty" in refusal(write_jsonl(tmp_path / "b.jsonl", ["text"]), folder / name)


def test_a_folder_is_never_read_in_part_or_across_splits(folder, refusal):
    write_jsonl(folder / "train.jsonl", ["a"])
    write_jsonl(folder / "val.jsonl", ["b"])
    assert "both train files and held-out" in refusal(folder)
    (folder / "notes.txt").touch()
    assert "jsonl, text" in refusal(folder)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"dtype": "uint16"}, "--dtype means nothing"),
        ({"dtype": "float32"}, "uint16"),
        ({"format": "xml"}, "megatron"),
        ({"encoding": "klingon"}, "no --encoding"),
        ({"padding": 0}, "these documents are text"),
        ({"split_on": "("}, "no regular expression"),
        ({"split_on": "^Chapter"}, "matches nothing"),
        ({"source_column": "meta.set"}, "--source-column"),
        ({"separator": 0}, "--tokenizer"),
        ({"separator": -1}, "--separator"),
        ({"vocab_size": 100}, "256"),
        ({"vocab_size": 2**30}, "1,048,576"),
        ({"vocab_size": 2**31}, "2,147,483,647"),
        ({"val_fraction": 1}, "below 1"),
        ({"tokenizer": "missing.json"}, "missing.json"),
        ({"tokenizer": "any.json", "vocab_size": 300}, "not both"),
    ],
)
def test_an_option_that_cannot_take_effect_is_refused(options, cause, folder, refusal):
    assert cause in refusal(write_jsonl(folder / "a.jsonl", ["text"]), **options)


def test_text_and_tokens_mix_only_across_splits_with_a_tokenizer(folder, ingest, refusal):
    text, ids = write_jsonl(folder / "a.jsonl", ["abc"]), write_jsonl(folder / "b.jsonl", [[64]], "input_ids")
    assert "mixes" in refusal([text, ids]) and "mixes" in refusal(ids, text) and "mixes" in refusal(text, ids)
    corpus = ingest(text, ids, tokenizer=ingest(text).artefact.path("tokenizer.json"))
    assert (texts_of(corpus), texts_of(corpus, "val")) == (["abc"], ["a"])


def test_a_space_after_each_delimiter_is_not_text(folder, ingest):
    (folder / "spaced.csv").write_text('source, text\na, "one, two"\n')
    corpus = ingest(folder / "spaced.csv", vocab_size=256)
    assert corpus.decode(corpus.train.tokens.tolist()) == "one, two"


def test_a_json_array_is_read_across_blocks(folder, ingest):
    texts = ['"], ' * 300_000, *(f"row {n}" for n in range(40_000))]
    (folder / "a.json").write_text(json.dumps([{"text": text} for text in texts], indent=1))
    assert ingest(folder, vocab_size=256).train.documents["length"].to_pylist() == list(map(len, texts))


@pytest.mark.parametrize(
    "texts",
    [
        ['"Come in," she said.', "plain", 'He said "no".'],
        ['"Never closed', "plain", "more"],
        ['"Opens here', 'a 5" nail', 'closes here"'],
        ['"Whole"', 'and "inner" ones'],
    ],
)
@pytest.mark.parametrize("row", ["{text}", "7\t{text}", "{text}\t7"])
def test_a_tsv_without_quoting_has_a_row_a_line(texts, row, folder, ingest):
    lines = [row.replace("7", "id").format(text="text"), *(row.format(text=text) for text in texts)]
    (folder / "a.tsv").write_text("\n".join(lines) + "\n")
    assert texts_of(ingest(folder, vocab_size=256)) == texts


@pytest.mark.parametrize("quoting", [csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
@pytest.mark.parametrize("texts", [['"Come in," she said.', "plain"], ["two\nlines", "a\ttab"]])
def test_a_tsv_with_quoting_is_unquoted(quoting, texts, folder, ingest):
    with (folder / "a.tsv").open("w", newline="") as file:
        csv.writer(file, delimiter="\t", quoting=quoting).writerows([("id", "text"), *enumerate(texts)])
    assert texts_of(ingest(folder, vocab_size=256)) == texts


@pytest.mark.parametrize("name", TABLES)
@pytest.mark.parametrize(
    ("column", "messages"),
    [
        ("messages", [{"role": "user", "content": "Hi"}, {"content": None}, {"content": "Yes?"}]),
        ("conversations", [{"from": "human", "value": "Hi"}, {"from": "gpt", "value": "Yes?"}]),
        ("messages", [{"content": [{"type": "image"}, {"text": "Hi"}]}, {"content": [{"text": "Yes?"}]}]),
    ],
)
def test_a_chat_is_what_its_messages_say(name, column, messages, folder, ingest):
    path = write_table(folder / name, [{column: messages}, {column: []}])
    assert texts_of(ingest(path, vocab_size=256)) == ["Hi\n\nYes?", ""]


@pytest.mark.parametrize("name", TABLES)
def test_nested_labels_and_documents(name, folder, ingest, refusal):
    rows = [{"doc": {"body": text}, "source": {"set": text.upper()}, "tags": [text]} for text in "ab"]
    path = write_table(folder / name, [*rows, {"doc": {"body": "c"}, "source": None, "tags": None}])
    for column, labels in {
        None: ["{'set': 'A'}", "{'set': 'B'}", None],
        "source.set": ["A", "B", None],
        "tags": ["['a']", "['b']", None],
    }.items():
        corpus = ingest(path, vocab_size=256, text_column="doc.body", source_column=column)
        assert texts_of(corpus) == ["a", "b", "c"]
        assert corpus.train.documents["source"].to_pylist() == labels
    assert "no field 'doc.title'" in refusal(path, text_column="doc.title")


def test_a_row_without_the_label_has_none(folder, ingest, refusal):
    rows = [{"text": "a"}, {"text": "b", "meta": {}}, {"text": "c", "meta": {"set": "web"}}]
    path = write_table(folder / "a.jsonl", rows)
    corpus = ingest(path, vocab_size=256, source_column="meta.set")
    assert corpus.train.documents["source"].to_pylist() == [None, None, "web"]
    assert "no row has a field 'meta.sett'" in refusal(path, source_column="meta.sett")


@pytest.mark.parametrize("row", ["{}", "7\t{}"])
@pytest.mark.parametrize(("between", "after"), [("stray\ttab", "plain"), ("plain", '""')])
def test_quotes_in_a_tsv_never_merge_rows(row, between, after, folder, refusal):
    texts = ["text", "a", '"Opens', "b", between, 'a nail of 12"', after]
    (folder / "a.tsv").write_text("".join(row.format(text) + "\n" for text in texts))
    assert "line 3: a field starts with a double quote" in refusal(folder)


def test_quoted_code_in_a_tsv_is_no_merged_rows(folder, ingest):
    texts = ["def f():\n\tx = 1\n\t\treturn x", "plain"]
    with (folder / "a.tsv").open("w", newline="") as file:
        csv.writer(file, delimiter="\t").writerows([("id", "text"), *enumerate(texts)])
    assert texts_of(ingest(folder, vocab_size=256)) == texts


def test_a_quoted_header_says_that_a_tsv_of_one_column_is_quoted(folder, ingest, refusal):
    rows = '"two\nlines"\none, with a comma\n'
    (folder / "a.tsv").write_text("text\n" + rows)
    assert "header in double quotes" in refusal(folder)
    (folder / "a.tsv").write_text('"text"\n' + rows)
    assert texts_of(ingest(folder, vocab_size=256)) == ["two\nlines", "one, with a comma"]
