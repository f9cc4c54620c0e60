"""Anybody's causal language model, as the probe calls one."""

import hashlib
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ..kernels.errors import require
from .batch import Examples, Output
from .checking.causality import BUDGET, require_causal

TOO_LARGE = (
    "The corpus has token ids beyond the model's vocabulary. Ingest its text with the model's tokenizer."
)
QUICK = 10**11  # parameters times tokens that a CPU gets through in seconds


@dataclass(frozen=True)
class Foreign:
    """`module` maps [B, T] ids to [B, T, vocabulary] logits: alone, first in a tuple, or as `.logits`."""

    module: nn.Module

    def logits(self, inputs: Tensor) -> Tensor:
        tables = [each.num_embeddings for each in self.module.modules() if isinstance(each, nn.Embedding)]
        require(not tables or int(inputs.max()) < max(tables), TOO_LARGE)
        result: Any = self.module(inputs)
        logits: Any = getattr(result, "logits", result[0] if isinstance(result, tuple) else result)
        require(
            isinstance(logits, Tensor),
            f"The model gave a {type(result).__name__}, with no logits. Give it with its output layer.",
        )
        require(
            logits.shape[:-1] == inputs.shape,
            f"The model gave logits of shape {list(logits.shape)} for inputs of {list(inputs.shape)}. "
            "It must give [batch, length, vocabulary], for every position.",
        )
        return logits

    def __call__(self, batch: Examples) -> Output:
        logits = self.logits(batch.inputs)
        require(int(batch.targets.max()) < logits.shape[-1], TOO_LARGE)
        losses = F.cross_entropy(batch.pick(logits).float(), batch.targets, reduction="none")
        require(
            bool(losses.isfinite().all()), "The model gave a loss that is not a number. Try it in float32."
        )
        return Output(losses.sum(), losses, {})

    @property
    def device(self) -> torch.device:
        return next(self.module.parameters(), torch.empty(0)).device

    @property
    def parameters(self) -> int:
        return sum(each.numel() for each in self.module.parameters())

    @cached_property
    def vocab_size(self) -> int:
        """How many logits it gives. Ask while it is frozen."""
        with torch.no_grad():
            return self.logits(torch.zeros((1, 2), dtype=torch.int64, device=self.device)).shape[-1]

    @property
    def is_half(self) -> bool:
        return any(each.dtype in (torch.bfloat16, torch.float16) for each in self.module.parameters())

    def causal_budget(self, targets: int = 0) -> int:
        """A large model is tested for a small share of what scoring so many `targets` takes."""
        return min(BUDGET, max(targets // 4, QUICK // max(1, self.parameters)))

    def require_causal(self, ids: list[int], what: str, targets: int) -> None:
        row = torch.tensor(ids, device=self.device)
        require_causal(self.logits, row, what, self.causal_budget(targets), self.is_half)

    @contextmanager
    def frozen(self) -> Iterator[None]:
        """Dropout off and statistics still, and afterwards each module as it was."""
        before = {module: module.training for module in self.module.modules()}
        self.module.eval()
        compiled = "torch._dynamo" in sys.modules  # compiled code would skip the hooks of an audit
        try:
            with torch.compiler.set_stance("force_eager") if compiled else nullcontext():
                yield
        finally:
            for module, training in before.items():
                module.training = training

    def fingerprint(self) -> str:
        """Of the structure and every weight, so that a changed model is never taken for a scored one."""
        digest = hashlib.sha256(repr(self.module).encode())
        for name, tensor in self.module.state_dict().items():
            digest.update(name.encode())
            digest.update(tensor.cpu().contiguous().flatten().view(torch.uint8).numpy().data)
        return digest.hexdigest()
