"""Compile a model's forward pass, where a run is long enough to repay that."""

from collections.abc import Callable

import torch

from ..kernels.errors import first_line
from . import devices
from .batch import Examples, Output
from .model import LanguageModel
from .rows import Tape, taping
from .side_effects import Buffers

# Roughly, on an H100: what compiling takes, and what it then saves a step.
COMPILE_SECONDS = 60
SAVED_A_STEP, SAVED_AN_ACTIVATION = 4e-4, 8e-11
TOLERANCE = 0.02  # nats, at the mean target: fused operations round otherwise in bfloat16


def is_worth_compiling(model: LanguageModel, steps: int) -> bool:
    """It depends on the settings alone, so a resumed run goes on as it began."""
    shape, train = model.shape, model.settings.train
    if train.compile is not None:
        return train.compile
    activations = train.batch * shape.length * shape.width * shape.layers
    pays = steps * (SAVED_A_STEP + SAVED_AN_ACTIVATION * activations) > COMPILE_SECONDS
    return pays and model.stateless and not train.deterministic and model.head.weight.is_cuda


class Scorer:
    """A model's forward pass, with the rows that it read. Compiled, if that is wanted, works and agrees."""

    def __init__(self, model: LanguageModel, compile: bool, notify: Callable[[str], None]) -> None:
        self.model, self.notify = model, notify
        self.compiled = devices.compiled(model.score) if compile else None
        self.handles: list[torch.Tensor] | None = None  # the compiler cannot make them as it goes

    def __call__(self, examples: Examples, step: int | torch.Tensor) -> tuple[Output, Tape]:
        if self.compiled and self.handles is None:
            buffers = Buffers(self.model)
            self._try_compiled(self.compiled, examples, step)
            buffers.put_back()
        with taping(step, self.handles if self.compiled else None) as tape:
            return (self.compiled or self.model.score)(examples), tape

    def _try_compiled(
        self, score: Callable[[Examples], Output], examples: Examples, step: int | torch.Tensor
    ) -> None:
        with torch.no_grad(), taping(step) as eager:
            expected = self.model.score(examples).losses
        self.handles = eager.handles
        try:
            with taping(step, self.handles):
                output = score(examples)
            if output.loss.requires_grad:  # the backward pass is compiled on its first use
                weights = [each for each in self.model.parameters() if each.requires_grad]
                torch.autograd.grad(output.loss, weights + self.handles, allow_unused=True)
            agrees = (output.losses - expected).abs().mean() < TOLERANCE
            fault = None if agrees else "it gave other losses than an eager pass"
        except Exception as error:
            # The compiler raises many kinds, and the same work has just been done eagerly.
            fault = f"{type(error).__name__}: {first_line(error)}"
        if fault:
            self.compiled = None
            self.notify(f"The model is not compiled, which is slower: {fault}")
