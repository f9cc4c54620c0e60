"""Hugging Face causal language models. Only safetensors are read, and no model's own code is run."""

import logging
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from logging.handlers import BufferingHandler
from typing import Any, NamedTuple

import torch
from torch import nn

from ..kernels.errors import GramgapError, first_line, require, some_of
from .checking.causality import SHORT, require_causal
from .foreign import Foreign

WINDOW_NAMES = ("max_position_embeddings", "max_seq_len", "max_target_positions")
# Masks and position tables that older checkpoints hold, and that models now compute.
LEGACY_BUFFER = re.compile(
    r"(^|\.)((attn|attention)\.(bias|masked_bias|causal_mask)"
    r"|rotary_emb\.(inv_freq|cos_cached|sin_cached)|position_ids)$"
)
NOT_FOR_TEXT = re.compile(r"(^|\.)(vision_tower|vision_model|visual|audio_tower|multi_modal_projector)\.")


class Encoder(NamedTuple):
    """A model's tokenizer."""

    json: str  # as tokenizer.json
    start: int | None  # the token that it puts before a text, or else its BOS
    only_end: int | None  # the token that it puts after a text, if it puts none before
    prefix: tuple[int, ...]  # all the tokens that it puts before a text


def load_pretrained(name: str, device: str) -> nn.Module:
    """The checkpoint's own weights, all of them and no others."""
    with _quiet_transformers() as (transformers, log), torch.random.fork_rng([]):
        try:
            config = transformers.AutoConfig.from_pretrained(name, trust_remote_code=False)
            require(
                type(config) in transformers.MODEL_FOR_CAUSAL_LM_MAPPING and not config.is_encoder_decoder,
                f"{name} is {'an encoder-decoder' if config.is_encoder_decoder else 'a'} model of type "
                f"{config.model_type}, not a causal language model. Give one that predicts the next token.",
            )
            module, loading = transformers.AutoModelForCausalLM.from_pretrained(
                name,
                dtype=torch.float32,
                use_safetensors=True,
                trust_remote_code=False,
                output_loading_info=True,
                ignore_mismatched_sizes=True,  # to be listed, and refused below
            )
        except GramgapError:
            raise
        except Exception as error:  # each library underneath has errors of its own
            raise GramgapError(f"{name} cannot be loaded: {_explain(error, log)}") from error
        module.config.use_cache = False
        _require_own_weights(name, module, loading, multimodal=config.get_text_config() is not config)
    return module.to(device)


def _explain(error: Exception, log: list[logging.LogRecord]) -> str:
    report = re.sub(r"\x1b\[\d+m", "", "\n".join(record.getMessage() for record in log))
    if unmade := re.findall(r"^(\S+) *\| CONVERSION", report, re.MULTILINE):
        names = some_of(sorted(unmade))
        return f"the weights that make up {names} are missing or misshapen. Save the model again."
    if type(error).__name__ == "SafetensorError":
        return f"its weights are cut off or damaged ({_as_clause(error)}). Copy or download them again."
    return (
        f"{_as_clause(error)}. "
        "Give the hub name or folder of a causal language model with safetensors weights."
    )


def _require_own_weights(name: str, module: Any, loading: dict[str, Any], multimodal: bool) -> None:
    missing = loading["missing_keys"]
    misshapen = [
        f"{key} ({list(saved)}, not {list(wanted)})" for key, saved, wanted in loading["mismatched_keys"]
    ]
    extra = [
        key
        for key in loading["unexpected_keys"]
        if not LEGACY_BUFFER.search(key) and not (multimodal and NOT_FOR_TEXT.search(key))
    ]
    # A masked model has spare heads, but that is the lesser fault.
    if extra and not missing and not misshapen:
        ids = torch.arange(min(SHORT, window(module) or SHORT, module.get_input_embeddings().num_embeddings))
        require_causal(Foreign(module).logits, ids, name)
    kinds = {"Missing": missing, "Of another shape": misshapen, "With no place in the model": extra}
    faults = " ".join(f"{kind}: {some_of(sorted(keys))}." for kind, keys in kinds.items() if keys)
    require(
        not faults,
        f"The weights of {name} are not those of its {type(module).__name__}. {faults} Save the whole model, "
        "unwrapped, with save_pretrained. For a model with modules of your own, use api.audit_model.",
    )


def load_encoder(name: str) -> Encoder:
    remedy = "Save the tokenizer in the model's folder, or name it with --tokenizer."
    with _quiet_transformers() as (transformers, _):
        try:
            tokenizer = transformers.AutoTokenizer.from_pretrained(name, trust_remote_code=False)
        except Exception as error:
            raise GramgapError(
                f"{name} has no tokenizer that can be loaded: {_as_clause(error)}. {remedy}"
            ) from error
        # Where the files are missing, transformers makes up a tokenizer of little but special tokens.
        ordinary = set(tokenizer.get_vocab().values()) - set(tokenizer.all_special_ids)
        require(len(ordinary) > 1, f"{name} has no tokenizer. {remedy}")
        return encoder_of(tokenizer)


def encoder_of(tokenizer: Any) -> Encoder:
    """From a tokenizer of transformers."""
    require(
        hasattr(tokenizer, "backend_tokenizer"),
        f"A {type(tokenizer).__name__} has no tokenizer.json. Name a tokenizer that has one.",
    )
    json = tokenizer.backend_tokenizer.to_str()
    backend = type(tokenizer.backend_tokenizer).from_str(json)
    backend.no_padding()
    backend.no_truncation()
    ordinary = sorted(set(backend.get_vocab().values()) - set(tokenizer.all_special_ids))
    framed = backend.encode(backend.decode(ordinary[-8:]))
    added = [id if mark else None for id, mark in zip(framed.ids, framed.special_tokens_mask, strict=True)]
    text_begins = added.index(None) if None in added else len(added)
    if prefix := tuple(framed.ids[:text_begins]):
        return Encoder(json, prefix[0], None, prefix)
    return Encoder(json, tokenizer.bos_token_id, added[-1] if added else None, ())


def pretrained_inside(module: nn.Module) -> Any | None:
    """The outermost model of transformers in a module, which may be compiled or wrapped."""
    library = sys.modules.get("transformers.modeling_utils")
    if library is None:
        return None
    return next((each for each in module.modules() if isinstance(each, library.PreTrainedModel)), None)


def window(module: Any) -> int | None:
    """How many tokens a model of transformers can read at a time; None if it has no limit."""
    for name, table in module.named_modules():
        if name.endswith(".position_embeddings") and getattr(table, "padding_idx", None) is not None:
            return len(table.weight) - table.padding_idx - 1  # RoBERTa's kind counts on from the padding id
    config = module.config.get_text_config()
    sizes = (getattr(config, name, None) for name in WINDOW_NAMES)
    return next((size for size in sizes if isinstance(size, int) and size > 0), None)


@contextmanager
def _quiet_transformers() -> Iterator[tuple[Any, list[logging.LogRecord]]]:
    """Yield the library, and the warnings that it would have shown. Afterwards it is as loud as before."""
    try:
        import transformers
    except ImportError as error:
        raise GramgapError("Scoring needs the `hf` extra. In the clone, run: pip install '.[hf]'") from error

    logger = transformers.logging.get_logger()
    kept = BufferingHandler(sys.maxsize)
    level, handlers, propagate = logger.level, logger.handlers, logger.propagate
    logger.setLevel(logging.WARNING)
    logger.handlers, logger.propagate = [kept], False
    # Its public switch would also reset the bars of huggingface_hub, which has a switch for each group.
    switches: Any = transformers.logging
    bars = switches.is_progress_bar_enabled()
    switches._tqdm_active = False
    try:
        yield transformers, kept.buffer
    finally:
        logger.setLevel(level)
        logger.handlers, logger.propagate, switches._tqdm_active = handlers, propagate, bars


def _as_clause(error: Exception) -> str:
    return first_line(error).rstrip(".: ")
