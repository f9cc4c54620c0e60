import numpy as np
import pytest
from corpora.corpus_files import documents_of, texts_of, write_jsonl
from tokenizers import Regex, Tokenizer, models, normalizers, pre_tokenizers, processors, trainers

from gramgap.flows import api
from gramgap.warehouse.ingestion.tokenising import PART, encode, encode_text, train_bpe
from gramgap.warehouse.readers.records import Text

WORDS_AND_DIGIT_TRIPLES = r"[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+"
CHINESE = "".join(map(chr, np.random.default_rng(0).integers(0x4E00, 0x4E10, 3 * PART)))


def trained(style, texts):
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = {
        "gpt2": pre_tokenizers.ByteLevel(add_prefix_space=True),
        "llama3": pre_tokenizers.Split(Regex(WORDS_AND_DIGIT_TRIPLES), "isolated"),
        "llama2": pre_tokenizers.Metaspace(),
        "bert": pre_tokenizers.BertPreTokenizer(),
    }[style]
    trainer = trainers.BpeTrainer(vocab_size=500, special_tokens=["<s>"], show_progress=False)
    tokenizer.train_from_iterator(texts, trainer)
    if style == "llama2":  # marks the start of its input, and merges over the whole of it
        tokenizer.pre_tokenizer = None
        tokenizer.normalizer = normalizers.Sequence([normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")])
    return tokenizer


@pytest.mark.parametrize("style", ["gpt2", "llama3", "llama2", "bert"])
def test_a_long_document_gets_the_tokens_that_it_would_whole(style, code):
    tokenizer = trained(style, [*code[:50], CHINESE[:500], "1234567" * 9])
    text = "".join(code[:100]) + CHINESE + "1234567" * (PART // 3) + " " * 2 * PART + "".join(code[:60])
    blocks = [Text(text[at : at + 50_001], ends=False) for at in range(0, len(text), 50_001)]
    records = list(encode([*blocks, Text("")], tokenizer))
    assert np.concatenate([record.ids for record in records]).tolist() == tokenizer.encode(text).ids
    assert sum(len(record.ends) for record in records) == 1


def test_documents_are_encoded_plainly_whatever_the_tokenizer_asks(folder, ingest, code):
    tokenizer = trained("gpt2", code[:20])
    plain = [tokenizer.encode(text).ids for text in code[:20]]
    tokenizer.enable_truncation(8)
    tokenizer.enable_padding(length=4000)
    tokenizer.model.dropout = 0.5
    tokenizer.post_processor = processors.TemplateProcessing(single="<s> $A", special_tokens=[("<s>", 0)])
    tokenizer.save(str(folder / "tokenizer.json"))
    corpus = ingest(write_jsonl(folder / "a.jsonl", code[:20]), tokenizer=folder)
    assert documents_of(corpus.train) == plain

    (folder / "stories.txt").write_text("<s>".join(code[:20]) + "<s>")
    assert documents_of(ingest(folder / "stories.txt", tokenizer=folder, separator=0).train) == plain


def test_a_special_token_in_text_stays_text_unless_it_is_the_separator(folder, ingest, code, tmp_path):
    tokenizer = train_bpe(code[:20], 300)
    tokenizer.add_special_tokens(["<|endoftext|>", "<|pad|>"])
    tokenizer.save(str(folder / "tokenizer.json"))
    text = "one<|endoftext|>two<|pad|>three"
    path = write_jsonl(folder / "a.jsonl", [text])

    corpus = ingest(path, tokenizer=folder)
    assert texts_of(corpus) == [text] and corpus.train.tokens.max() < 300
    found = api.lookup(corpus, "<|endoftext|>two", warehouse=tmp_path / "w")
    assert found["r"].min() >= 1 and len(found) > 3

    divided = ingest(path, tokenizer=folder, separator=300)
    assert texts_of(divided) == ["one", "two<|pad|>three"] and divided.train.tokens.max() < 300


def test_a_special_token_that_is_also_a_unigram_piece_stays_text():
    tokenizer = Tokenizer(models.Unigram([("<unk>", 0), ("</s>", 0), *((each, -3) for each in "</s>a")], 0))
    tokenizer.add_special_tokens(["<unk>", "</s>"])
    assert encode_text("a</s>", tokenizer) == [6, 2, 3, 4, 5]
    assert encode_text("a</s>", tokenizer, separator=1) == tokenizer.encode("a</s>").ids == [6, 1]


def test_the_bpe_never_sees_val(folder, ingest, code):
    split = ingest(write_jsonl(folder / "all.jsonl", code[:60]), vocab_size=600, val_fraction=0.3)
    train = write_jsonl(folder / "train.jsonl", texts_of(split))
    given = ingest(train, write_jsonl(folder / "val.jsonl", ["zq" * 999]), vocab_size=600)
    assert split.tokenizer_fingerprint == given.tokenizer_fingerprint
    assert split.tokenizer_fingerprint == ingest(train, vocab_size=600).tokenizer_fingerprint
    assert split.tokenizer_fingerprint != ingest(folder / "all.jsonl", vocab_size=600).tokenizer_fingerprint
