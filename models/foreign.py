"""Anybody's causal language model, as the probe calls one."""

import hashlib
from dataclasses import dataclass
from typing import Any

import torch
from torch import nn
from torch.nn import functional as F

from .batch import Batch
from .gpt import Output
from .settings import require

TOO_LARGE = (
    "The corpus has token ids beyond the model's vocabulary. Ingest its text with the model's tokenizer."
)


@dataclass(frozen=True)
class Foreign:
    """`module` maps [B, T] ids to [B, T, vocabulary] logits: alone, first in a tuple, or as `.logits`."""

    module: nn.Module

    def __call__(self, batch: Batch) -> Output:
        tables = [each.num_embeddings for each in self.module.modules() if isinstance(each, nn.Embedding)]
        require(not tables or int(batch.inputs.max()) < max(tables), TOO_LARGE)
        result: Any = self.module(batch.inputs)
        logits = getattr(result, "logits", result[0] if isinstance(result, tuple) else result)
        require(
            logits.shape[:-1] == batch.inputs.shape,
            f"The model gave logits of shape {list(logits.shape)} for inputs of {list(batch.inputs.shape)}. "
            "It must give [batch, length, vocabulary], for every position.",
        )
        require(int(batch.targets.max()) < logits.shape[-1], TOO_LARGE)
        losses = F.cross_entropy(batch.pick(logits).float(), batch.targets, reduction="none")
        require(
            bool(losses.isfinite().all()), "The model gave a loss that is not a number. Try it in float32."
        )
        return Output(losses.sum(), losses, {})

    @property
    def device(self) -> torch.device:
        return next(self.module.parameters(), torch.empty(0)).device

    def fingerprint(self) -> str:
        """Of the structure and every weight, so that a changed model is never taken for a scored one."""
        digest = hashlib.sha256(repr(self.module).encode())
        for name, tensor in self.module.state_dict().items():
            digest.update(name.encode())
            digest.update(tensor.cpu().contiguous().flatten().view(torch.uint8).numpy().data)
        return digest.hexdigest()
