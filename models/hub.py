"""Hugging Face causal language models. Only safetensors are read, and no model's own code is run."""

from typing import Any, NamedTuple

import torch
from torch import nn

from ..kernels.errors import GramgapError


class Pretrained(NamedTuple):
    module: nn.Module
    tokenizer: str  # as tokenizer.json
    start: int | None
    length: int


def load_pretrained(name: str, device: str) -> Pretrained:
    try:
        import transformers
    except ImportError as error:
        raise GramgapError("Scoring needs the `hf` extra. In the clone, run: pip install '.[hf]'") from error

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    try:
        tokenizer: Any = transformers.AutoTokenizer.from_pretrained(name, trust_remote_code=False)
        module: Any = transformers.AutoModelForCausalLM.from_pretrained(
            name, dtype=torch.float32, use_safetensors=True, trust_remote_code=False
        )
    except (OSError, ValueError) as error:
        raise GramgapError(
            f"{name} cannot be loaded: {str(error).splitlines()[0].rstrip('.')}. "
            "Give the hub name or folder of a causal language model with safetensors weights."
        ) from error
    module.config.use_cache = False
    length = getattr(module.config, "max_position_embeddings", None) or 2048
    return Pretrained(module.to(device), tokenizer.backend_tokenizer.to_str(), tokenizer.bos_token_id, length)
