"""Tiny transformers models, with random weights."""

import transformers as hf

BOS, EOS, VOCAB = 280, 281, 282
LAYER = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
SIZE = LAYER | {"vocab_size": VOCAB, "initializer_range": 0.3}


def llama(**changes):
    return hf.LlamaForCausalLM(hf.LlamaConfig(**SIZE | {"max_position_embeddings": 64} | changes)).eval()


def gpt2():
    return hf.GPT2LMHeadModel(hf.GPT2Config(vocab_size=VOCAB, n_embd=16, n_layer=1, n_head=2)).eval()


def mixtral():
    sizes = SIZE | {"num_hidden_layers": 3, "hidden_size": 64, "intermediate_size": 64}
    return hf.MixtralForCausalLM(hf.MixtralConfig(**sizes, num_key_value_heads=2)).eval()


def bart():
    sizes = {"d_model": 16, "encoder_layers": 1, "decoder_layers": 1, "vocab_size": VOCAB}
    return hf.BartForConditionalGeneration(hf.BartConfig(**sizes))
