"""A Trainer's batch and its logits as a Recorder's rows: one for each sequence, padded on the right."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F
from torch.nn.utils.rnn import pad_sequence

from ....kernels.errors import GramgapError, require

IGNORED = -100  # transformers' own


class TrainerRows(NamedTuple):
    inputs: Tensor
    targets: Tensor
    losses: Tensor


@torch.no_grad()
def rows_of(batch: Mapping[str, Any], result: Any) -> TrainerRows:
    """`result` is what `compute_loss` gives with `return_outputs`.

    A sequence is the same row on whichever side it was padded, and whatever it was packed with.
    """
    if (logits := _logits_in(result)) is None:
        raise GramgapError(
            "The Trainer's compute_loss(..., return_outputs=True) gave no logits. If the model has none only "
            "while it trains, as with a fused loss, pass trace=False."
        )
    require("input_ids" in batch, f"A batch needs input_ids, but this one has just {', '.join(batch)}.")
    ids = batch["input_ids"].to(logits.device)
    require(
        logits.shape[:-1] == ids.shape,
        f"The model gave logits of {list(logits.shape)} for input_ids of {list(ids.shape)}. It must give "
        "[batch, length, vocabulary], for every position.",
    )
    is_text, begins = _sequences(batch, ids)
    targets = _targets(batch, ids, is_text, begins)
    # Row by row, since a float32 copy of all the logits may not fit.
    pairs = zip(logits, targets, strict=True)
    losses = torch.stack([F.cross_entropy(row.float(), wanted, reduction="none") for row, wanted in pairs])
    lengths = torch.bincount(begins[is_text].cumsum(0) - 1, minlength=1).tolist()
    return TrainerRows(
        *(
            pad_sequence(list(cells[is_text].split(lengths)), batch_first=True, padding_value=IGNORED)
            for cells in (ids, targets, losses)
        )
    )


def marks_padding(batch: Mapping[str, Any]) -> bool:
    return "attention_mask" in batch or "position_ids" in batch


def _sequences(batch: Mapping[str, Any], ids: Tensor) -> tuple[Tensor, Tensor]:
    """Which cells are text, and at which of them a sequence begins."""
    mask, positions = (_like(ids, batch.get(key)) for key in ("attention_mask", "position_ids"))
    mask = torch.ones_like(ids) if mask is None else mask
    is_text = mask != 0
    follows = mask == F.pad(mask[:, :-1], (1, 0))  # a mask may number the sequences that it packs
    if positions is not None:  # packed sequences each count from 0
        follows &= positions != 0
    return is_text, is_text & ~follows


def _targets(batch: Mapping[str, Any], ids: Tensor, is_text: Tensor, begins: Tensor) -> Tensor:
    """What each cell's logits are scored on."""
    goes_on = _next(is_text & ~begins, False)
    if (shifted := _like(ids, batch.get("shift_labels"))) is None:
        if (labels := _like(ids, batch.get("labels", ids))) is None:
            raise GramgapError("The labels must have one id for each of the input_ids.")
        if ((labels == ids) | (labels == IGNORED) | ~is_text).all():
            return _next(labels, IGNORED).where(is_text & goes_on, IGNORED)
        shifted = labels  # for a model that does not shift them itself
    if ((shifted != _next(ids, IGNORED)) & (shifted != IGNORED) & goes_on).any():
        raise GramgapError(
            "The labels are neither the input_ids nor the tokens that follow them. Only a causal language "
            "model can be recorded."
        )
    return shifted.where(is_text, IGNORED)


def _like(ids: Tensor, value: Any) -> Tensor | None:
    """None unless it has a number for each cell, which a mask of every pair of cells has not."""
    if not isinstance(value, Tensor) or value.shape not in (ids.shape, (1, ids.shape[1])):
        return None
    return value.to(ids.device).expand_as(ids)


def _next(cells: Tensor, last: float) -> Tensor:
    return F.pad(cells[:, 1:], (0, 1), value=last)


def _logits_in(result: Any) -> Tensor | None:
    outputs = result[1] if isinstance(result, tuple) else None
    if isinstance(outputs, Mapping):
        return outputs.get("logits")
    candidates = outputs if isinstance(outputs, tuple | list) else [outputs]
    return next((each for each in candidates if isinstance(each, Tensor) and each.ndim == 3), None)
