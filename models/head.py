"""The output head with its loss, a chunk of targets at a time, so that all logits never exist at once."""

import threading
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from ..kernels.softmax import MOST_CAP, capped_softmax_in_place, largest_ids, softmax_in_place
from . import devices

CHUNK_LOGITS = {"cpu": 1 << 22, "cuda": 1 << 27}  # on a CPU, what stays in cache
_buffers = threading.local()


def head_losses(
    hidden: Tensor,
    embedding: Tensor,
    targets: Tensor,
    cap: float | None = None,
    guess: bool = False,
    counted: Tensor | None = None,
) -> tuple[Tensor, Tensor, Tensor | None]:
    """The summed loss of the `counted` targets, which carries the gradient, and each one's, which does not.

    With `guess`, also whether each target has the largest logit.
    """
    if torch.compiler.is_compiling():  # it fuses the softmax better than chunks can
        logits = capped(F.linear(hidden, embedding).float(), cap)
        losses = F.cross_entropy(logits, targets, reduction="none")
        total = (losses if counted is None else losses * counted).sum()
        return total, losses.detach(), logits.argmax(1) == targets if guess else None
    learn = torch.is_grad_enabled() and (hidden.requires_grad or embedding.requires_grad)
    dtype = compute_dtype(hidden)
    guessed = torch.empty_like(targets, dtype=torch.bool) if guess else None
    with torch.autocast(hidden.device.type, enabled=False):
        result: Any = _Head.apply(hidden, embedding, targets, counted, cap, guessed, dtype, learn)
    return result[0], result[1], guessed


def capped(logits: Tensor, cap: float | None) -> Tensor:
    return cap * torch.tanh(logits / cap) if cap else logits


def compute_dtype(like: Tensor) -> torch.dtype:
    device = like.device.type
    return torch.get_autocast_dtype(device) if torch.is_autocast_enabled(device) else like.dtype


def chunk_rows(weight: Tensor) -> int:
    return max(64, CHUNK_LOGITS.get(weight.device.type, 1 << 24) // len(weight) // 64 * 64)


def top_logits(logits: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """The `count` largest of each row, and their ids. On a CPU, torch's own takes several times as long."""
    if not devices.takes_kernels(logits):
        return logits.topk(count)
    ids = torch.from_numpy(largest_ids(_raw(logits), count))
    return logits.gather(1, ids), ids


def _raw(logits: Tensor) -> np.ndarray:
    return (logits.view(torch.uint16) if logits.dtype == torch.bfloat16 else logits).numpy()


class _Head(torch.autograd.Function):
    """Takes the gradients during the forward pass, while each chunk's logits are still at hand."""

    @staticmethod
    def forward(
        ctx: Any,
        hidden: Tensor,
        embedding: Tensor,
        targets: Tensor,
        counted: Tensor | None,
        cap: float | None,
        guessed: Tensor | None,
        dtype: torch.dtype,
        learn: bool,
    ) -> tuple[Tensor, Tensor]:
        weight = embedding.to(dtype)
        softmax = (
            softmax_compiled if devices.takes_kernels(hidden) and (cap or 0) <= MOST_CAP else softmax_portable
        )
        chunk = chunk_rows(weight)
        losses = hidden.new_empty(len(hidden), dtype=torch.float32)
        if learn:
            ctx.gradients = torch.empty_like(hidden), torch.zeros_like(embedding)
        for first in range(0, len(hidden), chunk):
            part = slice(first, first + chunk)
            states = hidden[part]
            logits = torch.mm(states.to(dtype), weight.T, out=_logits_buffer(len(states), weight))
            if guessed is not None:
                guessed[part] = top_logits(logits, 1)[1][:, 0] == targets[part]
            totals = softmax(logits, targets[part], losses[part], cap)[:, None]
            if counted is not None:
                totals = totals / counted[part, None]
            if learn:  # dividing the narrow side by the totals saves a third pass over the logits
                torch.div(logits @ weight, totals, out=ctx.gradients[0][part])
                ctx.gradients[1].add_(logits.T @ (states / totals).to(dtype))
        ctx.mark_non_differentiable(losses)
        return (losses if counted is None else losses * counted).sum(), losses

    @staticmethod
    def backward(ctx: Any, *outer: Tensor) -> tuple[Tensor | None, ...]:
        return *(gradient * outer[0] for gradient in ctx.gradients), *[None] * 6


def _logits_buffer(rows: int, weight: Tensor) -> Tensor:
    """On a CPU, fresh memory costs more in page faults than the product that fills it."""
    size = rows * len(weight)
    if not devices.takes_kernels(weight):
        return weight.new_empty(rows, len(weight))
    held: Tensor | None = getattr(_buffers, "logits", None)
    if held is None or held.dtype != weight.dtype or len(held) < size:
        held = _buffers.logits = weight.new_empty(size)
    return held[:size].view(rows, -1)


def softmax_compiled(logits: Tensor, targets: Tensor, losses: Tensor, cap: float | None) -> Tensor:
    """Fill `losses`, turn `logits` into their gradient times a total per row, and return the totals."""
    totals = torch.empty_like(losses)
    arrays = _raw(logits), targets.numpy(), losses.numpy(), totals.numpy()
    if cap:
        capped_softmax_in_place(*arrays, np.float32(cap))
    else:
        softmax_in_place(*arrays)
    return totals


def softmax_portable(logits: Tensor, targets: Tensor, losses: Tensor, cap: float | None) -> Tensor:
    """The same for any device."""
    bounded = capped(logits.float(), cap) if cap else logits
    log_p = bounded.log_softmax(-1, dtype=torch.float32)
    torch.neg(log_p.gather(1, targets[:, None])[:, 0], out=losses)
    torch.exp(log_p, out=logits)
    logits.scatter_(1, targets[:, None], torch.expm1(-losses).to(logits.dtype)[:, None])
    if cap:
        logits.mul_(1 - (bounded / cap).square())
    return torch.ones_like(losses)
