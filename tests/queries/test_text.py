"""Tokens as text: the vocabulary, `decode`, bytes, and the report's passages."""

import json
import math

import numpy as np
import polars as pl
import pytest
from support import small
from tokenizers import Tokenizer, decoders, models, normalizers, pre_tokenizers

from gramgap.flows import api
from gramgap.queries.report.compose import compose

WORDS = ["naïve", "日本語", "🙂", "it's", "</script>", "the", "other", "\n\t"]


def texts(count, seed):
    rng = np.random.default_rng(seed)
    return [" ".join([*rng.choice(WORDS, 12), str(rng.integers(10**9))]) for _ in range(count)]


def ingest(folder, name, **options):
    for split, documents in ("train", texts(150, 0)), ("val", texts(30, 1)):
        (folder / f"{split}.jsonl").write_text("\n".join(json.dumps({"text": each}) for each in documents))
    return api.ingest(name, folder / "train.jsonl", folder / "val.jsonl", **options)


def import_all(folder, corpus, name, loss, **options):
    rows = []
    for split in "train", "val":
        doc, pos = corpus.split(split).locate(np.arange(len(corpus.split(split).tokens)))
        losses = loss(corpus.split(split).tokens, doc)
        rows.append(pl.DataFrame({"step": 1, "split": split, "doc": doc, "pos": pos, "loss": losses}))
    pl.concat(rows).write_parquet(folder / "rows.parquet")
    api.import_losses(folder / "rows.parquet", corpus, name, **options)


def test_decode_gives_the_text_back_and_bits_per_byte_compare_tokenizers(store, tmp_path):
    for size in 256, 300:
        corpus = ingest(tmp_path, f"of-{size}", vocab_size=size)
        sizes = api.sql("select bytes from vocabulary where corpus = ? order by id", [corpus.name])["bytes"]
        import_all(tmp_path, corpus, corpus.name, lambda ids, _, sizes=sizes: sizes[ids] * 3 * math.log(2))
    documents = api.sql(
        """
        select decode(any_value(corpus), list(target order by pos)) as text, sum(losses.bytes)::int as bytes
        from losses join runs using (run) where split = 'val' group by corpus, doc order by corpus, doc
        """,
        runs=["of-256", "of-300"],
    )
    assert documents.rows() == 2 * [(each, len(each.encode())) for each in texts(30, 1)]
    outcomes = api.sql("from outcomes", runs=["of-256", "of-300"])
    assert outcomes["val_bits_per_byte"].to_list() == pytest.approx([3, 3], abs=1e-5)
    assert outcomes["val_loss"][1] > 1.5 * outcomes["val_loss"][0]


def test_decode_takes_an_id_plain_numbers_or_a_blob(store, tmp_path):
    (id,) = ingest(tmp_path, "text").tokenizer.encode(" the").ids
    query = f"select decode('text', {id}), decode('small', [3, 4]), decode('x'::blob), decode('text', null)"
    assert api.sql(query).row(0) == (" the", "3 4", "x", None)
    assert api.sql("select decode('text', [])").item() == ""
    with pytest.raises(api.GramgapError, match="no corpus named other"):
        api.sql("select decode('other', [1])")


def sentencepiece():
    tokens = ["<unk>", *(f"<0x{byte:02X}>" for byte in range(256)), "▁", "t", "h", "▁t"]
    model = models.BPE({token: id for id, token in enumerate(tokens)}, [("▁", "t")], byte_fallback=True)
    tokenizer = Tokenizer(model)
    tokenizer.normalizer = normalizers.Sequence([normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")])
    steps = decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse(), decoders.Strip(" ", 1, 0)
    tokenizer.decoder = decoders.Sequence(list(steps))
    return tokenizer


def wordpiece():
    tokenizer = Tokenizer(models.WordPiece({"<unk>": 0, "th": 1, "##é": 2, "h": 3}, unk_token="<unk>"))
    tokenizer.pre_tokenizer, tokenizer.decoder = pre_tokenizers.WhitespaceSplit(), decoders.WordPiece()
    return tokenizer


@pytest.mark.parametrize("make", [sentencepiece, wordpiece])
def test_other_kinds_of_tokenizer_keep_their_spaces_and_special_tokens_have_no_bytes(store, tmp_path, make):
    tokenizer = make()
    tokenizer.add_special_tokens(["<unk>"])
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    ingest(tmp_path, "text", tokenizer=tmp_path / "tokenizer.json")
    assert api.sql("select decode('text', ?)", [tokenizer.encode("thé h").ids]).item() == " thé h"
    assert api.sql("select text, bytes from vocabulary where id = 0").row(0) == ("<unk>", 0)


def test_passages_are_whole_text_shaded_by_gain(store, tmp_path):
    corpus = ingest(tmp_path, "text", vocab_size=256)
    import_all(tmp_path, corpus, "control", lambda ids, doc: np.full(len(ids), 6.0))
    import_all(
        tmp_path, corpus, "run", lambda ids, doc: 6.0 - 5 * (doc == 7) + (doc == 9) / 2, control="control"
    )
    page = compose(store, ["run"])
    best, median, worst = next(each for each in page.sections if each.title == "Text").parts[0].passages
    for passage, doc, shade in (best, 7, "gain-4"), (worst, 9, "loss-1"):
        assert "".join(piece.text for piece in passage.pieces) == texts(30, 1)[doc]
        assert {piece.shade for piece in passage.pieces} == {shade}
    assert {piece.shade for piece in median.pieces} == {""}


def test_the_most_memorised_is_what_neither_rival_could_know(store, tmp_path):
    ingest(tmp_path, "text", vocab_size=256)
    api.train_with_control(small(corpus="text", order=4, tables__orders=[4], train__epochs=6), "a")
    rows = next(each for each in compose(store, ["a"]).sections if each.title == "Text").parts[-1].rows
    assert len(rows) == 15 and all(target[1].isdigit() for target in rows["target"])
