"""How large a model is, and the memory that training it takes, worked out from a sketch of it."""

from dataclasses import dataclass

from torch import nn

from .building import rows_in
from .head import CHUNK_LOGITS
from .interface import Memory
from .model import LanguageModel
from .rows import Rows
from .runtime import Runtime

BASE_MEMORY = 1e9  # Python, torch and the buffers of rows
LAYER_ACTIVATIONS = 18  # numbers that a layer keeps for each token, in widths


@dataclass(frozen=True)
class Footprint:
    """Parameters, then bytes."""

    in_backbone: int
    in_memories: int  # beside their rows
    in_rows: int
    weights: int
    state: int  # the weights and what the optimisers keep
    training: int

    @classmethod
    def of(cls, model: LanguageModel, runtime: Runtime) -> "Footprint":
        shape = model.shape
        train = model.settings.train
        rows = rows_in(model)
        backbone, memories = _dense(model.backbone), _dense(model.memories)
        dense = backbone + memories
        in_rows = sum(len(each) * each.width for each in rows)
        state = 4 * (3 * dense + sum(map(_with_moments, rows)))

        kept = shape.layers * LAYER_ACTIVATIONS * shape.width
        kept += sum(_activations(memory, shape.width) for memory in model.by_name.values())
        per_token = kept * (2.45 if runtime.precision == "bfloat16" else 4)
        if runtime.device == "cpu" and shape.length <= 1024:
            per_token += (shape.layers + 2) * shape.heads * shape.length * 2  # attention's weights are kept
        logits = 6 * max(CHUNK_LOGITS[runtime.device[:4]], 64 * len(model.head.weight))
        batch = train.batch * shape.length
        lanes = runtime.lanes(model.stateless)
        training = BASE_MEMORY + state + lanes * (8 * dense + logits) + batch / train.accumulation * per_token
        training += 8 * batch * shape.width * len(rows)  # the gradients of their reads
        return cls(backbone, memories, in_rows, 4 * (dense + in_rows), state, int(training))


def _dense(module: nn.Module) -> int:
    in_rows = sum(each.weight.numel() for each in rows_in(module))
    return sum(each.numel() for each in module.parameters()) - in_rows


def _with_moments(rows: Rows) -> int:
    settings = rows.settings
    first = rows.width if settings.optimizer == "adamw" else 0
    second = 0 if settings.optimizer == "sgd" else rows.width if settings.second_moment == "each" else 1
    return len(rows) * (rows.width + first + second)


def _activations(memory: Memory, width: int) -> int:
    """Unless it says, half a layer's at each site if it has dense weights."""
    usual = LAYER_ACTIVATIONS // 2 * width * len(memory.sites) if _dense(memory) else 0
    return usual if memory.activations is None else memory.activations
