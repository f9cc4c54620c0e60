"""A nanoGPT: learned positions, LayerNorm, GELU, and a head tied to the token embedding."""

from torch import Tensor, nn
from torch.nn import functional as F

from ..attention import attend
from ..interface import Backbone, Batch, Read, Shape, padded_vocabulary
from ..seeding import fill_normal


class Block(nn.Module):
    def __init__(self, shape: Shape, layer: int) -> None:
        super().__init__()
        width, self.heads, self.layer = shape.width, shape.heads, layer
        self.attention_norm, self.ffn_norm = nn.LayerNorm(width), nn.LayerNorm(width)
        self.qkv = nn.Linear(width, 3 * width, bias=False)
        self.attention_out = nn.Linear(width, width, bias=False)
        self.ffn_in = nn.Linear(width, 4 * width, bias=False)
        self.ffn_out = nn.Linear(4 * width, width, bias=False)

    def forward(self, x: Tensor, read: Read) -> Tensor:
        query, key, value = self.qkv(self.attention_norm(x)).chunk(3, dim=-1)
        value = read(f"{self.layer}.values", x, onto=value)
        heads = (each.unflatten(-1, (self.heads, -1)).transpose(1, 2) for each in (query, key, value))
        x = x + self.attention_out(attend(*heads).transpose(1, 2).flatten(2))
        x = read(f"{self.layer}.after_attention", x)
        x = x + self.ffn_out(F.gelu(self.ffn_in(self.ffn_norm(x))))
        return read(f"{self.layer}.output", x)


class GPT2(Backbone):
    stateless = True

    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.tokens = nn.Embedding(padded_vocabulary(shape.vocab_size), shape.width)
        self.positions = nn.Embedding(shape.length, shape.width)
        self.blocks = nn.ModuleList(Block(shape, layer) for layer in range(shape.layers))
        self.norm = nn.LayerNorm(shape.width)
        for name, weight in self.named_parameters():
            if weight is self.tokens.weight:  # at 0.02, a narrow model stalls at the unigram loss
                fill_normal(weight, 0.5 * shape.width**-0.5, shape.seed, name)
            elif name.endswith("_out.weight"):
                fill_normal(weight, 0.02 * (2 * shape.layers) ** -0.5, shape.seed, name)
            elif weight.dim() == 2:
                fill_normal(weight, 0.02, shape.seed, name)

    @property
    def head(self) -> nn.Embedding:
        return self.tokens

    def forward(self, batch: Batch, read: Read) -> Tensor:
        x = read("input", self.tokens(batch.inputs) + self.positions.weight)
        for block in self.blocks:
            x = block(x, read)
        return x
