"""Continue a text with a trained model."""

import torch

from .model import LanguageModel


@torch.no_grad()
def continuation(
    model: LanguageModel, prompt: list[int], tokens: int, temperature: float, seed: int
) -> list[int]:
    """The prompt begins a document. Past one window, the model sees the latest tokens that fit."""
    ids = [model.start, *prompt]
    generator = torch.Generator().manual_seed(seed)
    for _ in range(tokens):
        window = torch.tensor([ids[-model.shape.length :]], device=model.head.weight.device)
        logits = model.logits(model.states(window)[0, -1])[: model.start].double().cpu()
        if temperature:
            chances = ((logits - logits.max()) / temperature).softmax(-1)
            ids.append(int(torch.multinomial(chances, 1, generator=generator)))
        else:
            ids.append(int(logits.argmax()))
    return ids[1 + len(prompt) :]
