"""`score` and `audit_model` give a model's own losses, or refuse it."""

import json
import logging
import shutil
import subprocess
import sys

import pytest
import torch
import transformers as hf
from foreign.small_models import BOS, EOS, LAYER, SIZE, VOCAB, bart, gpt2, llama, mixtral
from safetensors.torch import load_file, save_file
from support import ROOT, ingest_ids
from tokenizers import Tokenizer, processors
from torch import nn

from gramgap.flows import api
from gramgap.models.foreign import Foreign
from gramgap.warehouse.corpus import Corpus
from gramgap.warehouse.files import fingerprint
from gramgap.warehouse.ingestion.tokenising import train_bpe
from gramgap.warehouse.ingestion.writer import Writer
from gramgap.warehouse.readers.records import Text
from gramgap.warehouse.retokenising import under_tokenizer

TRAIN = ["the otter walks over the quiet bridge near the old mill", "a lamp stands near the bridge"]
VAL = ["the old otter stands near a quiet lamp", "the mill walks over a bridge"]


def backend(template="<s> $A", texts=TRAIN):
    tokenizer = train_bpe(texts, BOS)
    tokenizer.add_special_tokens(["<s>", "</s>"])
    marks = [("<s>", BOS), ("</s>", EOS)]
    tokenizer.post_processor = processors.TemplateProcessing(single=template, special_tokens=marks)
    return tokenizer


def fast(template="<s> $A"):
    return hf.PreTrainedTokenizerFast(tokenizer_object=backend(template), bos_token="<s>", eos_token="</s>")


@pytest.fixture(autouse=True)
def text(store, tmp_path):
    """A corpus of single bytes, which is in no model's tokenizer."""
    torch.manual_seed(0)
    for split, documents in ("train", TRAIN), ("val", VAL):
        (tmp_path / f"{split}.jsonl").write_text("\n".join(json.dumps({"text": each}) for each in documents))
    return api.ingest("text", tmp_path / "train.jsonl", tmp_path / "val.jsonl", vocab_size=256)


@pytest.fixture
def save(tmp_path):
    def save(model, template="<s> $A", change=None, **options):
        folder = tmp_path / "model"
        model.save_pretrained(folder, **options)
        if template:
            fast(template).save_pretrained(folder)
        if change:
            for path in folder.glob("*.safetensors"):
                save_file(change(load_file(path)), path, {"format": "pt"})
        return str(folder)

    return save


def assert_own_losses(run, model, documents):
    ours = api.sql("select loss from losses where split = 'val' order by doc, pos", runs=[run])["loss"]
    theirs = []
    for ids in map(torch.tensor, documents):
        logits = model(ids[None]).logits[0, :-1]
        theirs += nn.functional.cross_entropy(logits, ids[1:], reduction="none").tolist()
    assert ours.to_list() == pytest.approx(theirs, abs=1e-4)


def assert_refused(store, cause, work):
    corpora = store.ids("corpora")
    with pytest.raises(api.GramgapError, match=cause):
        work()
    assert store.ids("corpora") == corpora and not store.ids("runs") and not store.ids("samples")


def without(part):
    return lambda weights: {key: value for key, value in weights.items() if part not in key}


def adding(key, *shape):
    return lambda weights: weights | {key: torch.ones(shape)}


@pytest.mark.parametrize("shard", ["1GB", "20KB"])
@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (without("model.norm"), "Missing: model.norm.weight"),
        (lambda all: {f"_orig_mod.{key}": each for key, each in all.items()}, "Missing: .* _orig_mod"),
        (adding("model.memory.table", 4, 16), "no place in the model: model.memory.table"),
        (adding("model.norm.weight", 8), r"model.norm.weight \(\[8\], not \[16\]\)"),
    ],
)
def test_wrong_weights_are_named(store, save, change, cause, shard):
    folder = save(llama(), change=change, max_shard_size=shard)
    assert_refused(store, cause, lambda: api.score(folder, "text", "a"))


def test_a_missing_expert_is_named(store, save):
    folder = save(mixtral(), change=without("0.block_sparse_moe.experts.3.w1"))
    assert_refused(store, r"layers\.0\.mlp\.experts", lambda: api.score(folder, "text", "a"))


@pytest.mark.parametrize(
    ("make", "options"),
    [
        (llama, {"max_shard_size": "20KB"}),
        (lambda: llama(tie_word_embeddings=True), {}),
        (llama, {"change": adding("model.layers.0.self_attn.rotary_emb.inv_freq", 4)}),
        (gpt2, {"change": adding("transformer.h.0.attn.masked_bias")}),
        (gpt2, {"change": adding("transformer.h.0.attn.bias", 1, 1, 8, 8)}),
        (mixtral, {}),
    ],
)
def test_whole_checkpoints_score_as_in_transformers(save, make, options):
    model = make()
    assert_own_losses(api.score(save(model, **options), "text", "a"), model, fast()(VAL).input_ids)


def test_a_head_that_the_config_calls_tied_is_not_dropped(save):
    model = llama()
    model.config.tie_word_embeddings = True
    folder = save(model, change=lambda all: all | {"lm_head.weight": model.lm_head.weight.data})
    assert_own_losses(api.score(folder, "text", "a"), model, fast()(VAL).input_ids)


def test_damaged_files_are_explained(store, save, tmp_path):
    folder = save(llama(), max_shard_size="20KB")
    shard = max((tmp_path / "model").glob("*.safetensors"))
    shard.write_bytes(shard.read_bytes()[:-100])
    assert_refused(store, "cut off", lambda: api.score(folder, "text", "a"))
    shard.unlink()
    assert_refused(store, shard.name, lambda: api.score(folder, "text", "a"))


@pytest.mark.parametrize("make", [llama, gpt2, mixtral])
def test_a_model_saved_without_its_tokenizer(store, save, tmp_path, make):
    folder = save(model := make(), template=None)
    assert_refused(store, "has no tokenizer", lambda: api.score(folder, "text", "a"))
    fast().save_pretrained(tmp_path / "apart")
    api.score(folder, "text", "a", tokenizer=str(tmp_path / "apart"))
    assert_own_losses("a", model, fast()(VAL).input_ids)


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: hf.BertForMaskedLM(hf.BertConfig(**SIZE)), "not causal"),
        (lambda: hf.BertForMaskedLM(hf.BertConfig(**LAYER, vocab_size=VOCAB)), "not causal"),
        (lambda: hf.BertForPreTraining(hf.BertConfig(**SIZE)), "not causal"),
        (bart, "encoder-decoder"),
    ],
)
def test_models_that_see_their_targets_are_refused(store, save, make, cause):
    folder = save(model := make())
    assert_refused(store, cause, lambda: api.score(folder, "text", "a"))
    if not isinstance(model, hf.BertForPreTraining):
        options = {"length": 32, "tokenizer": folder}
        assert_refused(store, cause, lambda: api.audit_model(model, [], "text", "a", **options))


@pytest.mark.parametrize("template", ["<s> $A", "<s> $A </s>", "$A </s>", "</s> $A"])
@pytest.mark.parametrize("labelled", [False, True])
def test_ids_that_carry_special_tokens_are_read_as_they_stand(save, tmp_path, template, labelled):
    folder = save(model := llama(), template)
    train, val = (fast(template)(texts).input_ids for texts in (TRAIN, VAL))
    ingest_ids(tmp_path, "ids", train, val, tokenizer=folder if labelled else None)
    assert_own_losses(api.score(folder, "ids", "a"), model, val)


@pytest.mark.parametrize("labelled", [False, True])
def test_a_prefix_of_two_tokens_is_read_whole_or_refused(store, save, tmp_path, labelled):
    folder = save(model := llama(), "</s> <s> $A")
    train, val = (fast("</s> <s> $A")(texts).input_ids for texts in (TRAIN, VAL))
    ingest_ids(tmp_path, "half", train, [val[0], [EOS, 5, 6]])
    ingest_ids(tmp_path, "short", train, [val[0], [EOS]])
    for corpus in "text", "half", "short":
        assert_refused(store, "2 tokens before a text", lambda c=corpus: api.score(folder, c, "a"))
    ingest_ids(tmp_path, "ids", train, val, tokenizer=folder if labelled else None)
    assert_own_losses(api.score(folder, "ids", "a"), model, val)


def test_only_documents_that_lack_the_start_token_are_given_it(save, tmp_path):
    model, val = llama(), fast()(VAL).input_ids
    ingest_ids(tmp_path, "ids", fast()(TRAIN).input_ids, [val[0][1:], val[1], [BOS]])
    assert_own_losses(api.score(save(model), "ids", "a"), model, val)
    api.audit_model(model, ["model.layers.0.mlp"], "ids", "b", length=48, start=BOS, modes=["mean"])
    assert_own_losses("b", model, val)


def test_another_tokenizer_s_special_tokens_are_not_text(store, save, tmp_path):
    folder, other = save(model := llama()), backend("<s> $A </s>", VAL)
    other.save(path := str(tmp_path / "other.json"))
    train, val = ([other.encode(each).ids for each in texts] for texts in (TRAIN, VAL))
    ingest_ids(tmp_path, "packed", [train[0] + train[1]], val, tokenizer=path)
    assert_refused(store, f"--separator {EOS}", lambda: api.score(folder, "packed", "a"))
    ingest_ids(tmp_path, "ids", train, val, tokenizer=path)
    assert_own_losses(api.score(folder, "ids", "a"), model, fast()(VAL).input_ids)


def test_one_vocabulary_is_encoded_again_only_if_it_splits_text_otherwise(store, tmp_path):
    backend().save(path := str(tmp_path / "own.json"))
    corpus = api.ingest("own", tmp_path / "train.jsonl", tmp_path / "val.jsonl", tokenizer=path)
    assert under_tokenizer(store, corpus, backend("$A </s>")) is corpus
    parts = json.loads(backend().to_str())
    parts["model"]["merges"] = []
    derived = under_tokenizer(store, corpus, Tokenizer.from_str(json.dumps(parts)))
    assert len(derived.val.tokens) == len("".join(VAL))


def test_a_derived_corpus_is_still_one_of_pieces(store, text):
    assert under_tokenizer(store, api.builtin_corpus(256, 40), backend()).artefact["pieces"] is True
    assert "pieces" not in under_tokenizer(store, text, backend()).artefact.manifest


def test_runs_of_version_0_1_are_reused_only_if_their_losses_stand(store, save, text, tmp_path):
    folder = save(llama())
    weights = Foreign(hf.AutoModelForCausalLM.from_pretrained(folder)).fingerprint()

    def reused(corpus, stored):
        config = {"weights": weights, "length": 64, "start": BOS, "targets": 200_000}
        run = store.named("runs", api.score(folder, corpus, corpus.name))
        return run.id == fingerprint("score", stored.id, 3, config)

    for name, last, stands in ("bare", [5, 6], True), ("started", [BOS, 6], False):
        corpus = ingest_ids(tmp_path, name, [[1, 2, 3]], [[3, 4], last])
        assert reused(corpus, corpus) == stands
    tokenizer = Tokenizer.from_str(hf.AutoTokenizer.from_pretrained(folder).backend_tokenizer.to_str())
    writer = Writer([*map(Text, TRAIN)], [*map(Text, VAL)], tokenizer)
    derived = store.build("corpora", fingerprint("retokenised", text.id, tokenizer.to_str()), writer.write)
    assert reused(text, Corpus("derived", derived))


@pytest.mark.parametrize(
    ("config", "window"),
    [
        (hf.MptConfig(d_model=16, n_heads=2, n_layers=1, max_seq_len=32, vocab_size=VOCAB), 32),
        (hf.RobertaConfig(**SIZE, is_decoder=True, max_position_embeddings=34), 32),
        (hf.BloomConfig(vocab_size=VOCAB, hidden_size=16, n_layer=1, n_head=2), None),
        (hf.MambaConfig(vocab_size=VOCAB, hidden_size=16, num_hidden_layers=1), None),
        (
            hf.Gemma3Config(
                text_config=SIZE | {"num_key_value_heads": 1, "head_dim": 8, "max_position_embeddings": 8192},
                vision_config=LAYER | {"image_size": 28, "patch_size": 14},
                mm_tokens_per_image=4,
            ),
            8192,
        ),
    ],
)
def test_the_window_is_the_model_s_own(store, save, tmp_path, config, window):
    folder = save(hf.AutoModelForCausalLM.from_config(config))
    ingest_ids(tmp_path, "ids", [[5, 6]], [range(5, 55)])
    if window:
        assert_refused(store, f"at most {window:,}", lambda: api.score(folder, "ids", "a", length=window + 1))
    for name, length in ("own", None), ("longest", window or 5000):
        api.score(folder, "ids", name, length=length)
        assert len(api.sql("from losses where split = 'val'", runs=[name])) == 50
    assert store.named("runs", "own")["config"]["length"] == min(window or 2048, 2048)


class Wrapper(nn.Module):
    def __init__(self, inner):
        super().__init__()
        self.inner = inner

    def forward(self, ids):
        return self.inner(ids).logits


def compiled(model):
    model = torch.compile(model, backend="eager")
    with torch.no_grad():
        model(torch.ones((1, 2), dtype=torch.int64))
    return model


@pytest.mark.parametrize(("wrap", "prefix"), [(lambda model: model, ""), (compiled, ""), (Wrapper, "inner.")])
def test_an_audit_finds_the_model_s_tokenizer(save, wrap, prefix):
    model = hf.AutoModelForCausalLM.from_pretrained(save(llama()))
    api.audit_model(wrap(model), [f"{prefix}model.layers.0.mlp"], "text", "a", length=64, start=BOS)
    assert_own_losses("a", model, fast()(VAL).input_ids)
    assert api.sql("select delta from audits").item() != 0


def test_an_audit_asks_for_a_tokenizer_that_it_cannot_find(store, tmp_path):
    model = llama()
    for each in model, nn.Embedding(5000, 5000):
        assert_refused(store, "tokenizer=", lambda m=each: api.audit_model(m, [], "text", "a", length=64))
    fast().save_pretrained(tmp_path / "apart")
    for number, tokenizer in enumerate(
        [fast(), backend(), tmp_path / "apart", tmp_path / "apart/tokenizer.json"]
    ):
        api.audit_model(model, [], "text", f"a{number}", length=64, start=BOS, tokenizer=tokenizer)
        assert_own_losses(f"a{number}", model, fast()(VAL).input_ids)


def test_the_next_power_of_two_is_not_taken_for_padding(store, save, tmp_path):
    backend().save(path := str(tmp_path / "own.json"))
    corpus = api.ingest("own", tmp_path / "train.jsonl", tmp_path / "val.jsonl", tokenizer=path)
    loaded = hf.AutoModelForCausalLM.from_pretrained(save(llama(vocab_size=512), template=None))
    for model in loaded, nn.Embedding(512, 512):
        assert_refused(store, "of 512", lambda m=model: api.audit_model(m, [], corpus, "a", length=64))
    api.audit_model(loaded, [], corpus, "a", length=64, tokenizer=corpus.tokenizer)
    assert store.named("runs", "a")["corpus_id"] == corpus.id


def test_a_model_built_for_its_corpus_is_audited_on_it(store, save, text):
    resized = hf.AutoModelForCausalLM.from_pretrained(save(llama()))
    resized.resize_token_embeddings(256)
    for name, model in ("resized", resized), ("one", nn.Embedding(257, 257)), ("pad", nn.Embedding(320, 320)):
        api.audit_model(model, [], text, name, length=64)
        assert store.named("runs", name)["corpus_id"] == text.id


def test_an_audit_explains_rows_that_the_model_cannot_read(store, tmp_path):
    model = gpt2()
    ingest_ids(tmp_path, "ids", [[1, 2] * 600], [[2, 1]])
    assert_refused(store, "at most 1,024", lambda: api.audit_model(model, [], "ids", "a", length=1100))
    assert_refused(
        store, "start token 500", lambda: api.audit_model(model, [], "ids", "a", length=8, start=500)
    )


def test_ids_beyond_the_vocabulary_are_refused(store, save, tmp_path):
    folder = save(gpt2())
    ingest_ids(tmp_path, "ids", [[1, 2, 3, 4]], [[500, 1]])
    assert_refused(store, "beyond the model's vocabulary", lambda: api.score(folder, "ids", "a"))


def test_scoring_leaves_the_process_as_it_was(save, tmp_path):
    def state():
        logger = logging.getLogger("transformers")
        bars = hf.logging.is_progress_bar_enabled()
        return logger.level, list(logger.handlers), logger.propagate, bars, torch.get_rng_state().tolist()

    whole = shutil.copytree(save(llama()), tmp_path / "whole")
    broken = save(llama(), change=without("model.norm"))
    before = state()
    api.score(str(whole), "text", "a")
    with pytest.raises(api.GramgapError, match="Missing"):
        api.score(broken, "text", "b")
    assert state() == before


def test_python_started_in_the_clone_s_root_can_score(store, save):
    program = f"from gramgap.flows import api; api.score({save(llama())!r}, 'text', 'a')"
    done = subprocess.run([sys.executable, "-c", program], cwd=ROOT, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    assert store.named("runs", "a")["state"] == "finished"
