"""Fast-weight matrix memory. Per head: S[t] = decay * S[t-1] + key[t] value[t]^T, read as query[t] S[t]."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .settings import Matrices

CHUNK = 32


def decayed_reads(
    query: Tensor, key: Tensor, value: Tensor, log_decay: Tensor, resets: Tensor, chunk: int = CHUNK
) -> tuple[Tensor, Tensor]:
    """Each position's read and the last state: in parallel within chunks, in sequence across them.

    query, key, value: [B, H, T, d]. log_decay: [H]. resets: [B, T], where S starts again from zero.
    """
    length = query.shape[2]
    lead = -length % chunk  # empty writes in front change nothing
    if lead:
        query, key, value = (F.pad(each, (0, 0, lead, 0)) for each in (query, key, value))
    query, key, value = (each.unflatten(2, (-1, chunk)) for each in (query, key, value))  # [B, H, N, C, d]
    segment = F.pad(resets, (lead, 0)).unflatten(1, (-1, chunk)).cumsum(-1)[:, None]  # [B, 1, N, C]
    position = torch.arange(chunk, device=query.device)
    age = position[:, None] - position
    fade = ((log_decay[:, None, None] * age.clamp(min=0)).exp() * (age >= 0))[:, None]  # [H, 1, C, C]
    together = segment[..., :, None] == segment[..., None, :]

    reads = ((query @ key.mT) * fade.to(query.dtype) * together) @ value
    to_end = fade[..., -1, :] * together[..., -1, :]
    writes = (key * to_end[..., None].to(key.dtype)).mT @ value  # [B, H, N, d, d]
    from_start = (log_decay[:, None, None] * (position + 1)).exp() * (segment == 0)  # [B, H, N, C]

    states = [torch.zeros_like(writes[:, :, 0], dtype=log_decay.dtype)]
    for write, kept in zip(writes.unbind(2), from_start[..., -1].unbind(2), strict=True):
        states.append(states[-1] * kept[..., None, None] + write)
    reads = reads + (query * from_start[..., None].to(query.dtype)) @ torch.stack(states[:-1], dim=2)
    return reads.flatten(2, 3)[:, :, lead:], states[-1]


class MatrixMemory(nn.Module):
    """Its output is the read, so a hook on this module can take the read away."""

    def __init__(self, width: int, heads: int, settings: Matrices) -> None:
        super().__init__()
        self.heads, self.qk_norm = heads, settings.qk_norm
        self.norm = nn.LayerNorm(width)
        self.query_key = nn.Linear(width, 2 * width, bias=False)
        self.value = nn.Linear(width, width, bias=False) if settings.value_projection else nn.Identity()
        self.gate = nn.Linear(width, heads, bias=False) if settings.gate else None
        self.decay = nn.Parameter(torch.linspace(2.0, 5.0, heads))  # logits: spans of about 8 to 150 tokens

    def forward(self, state: Tensor, written: Tensor, resets: Tensor) -> Tensor:
        state = self.norm(state)
        query, key = self.query_key(state).unflatten(-1, (2, self.heads, -1)).permute(2, 0, 3, 1, 4)
        value = self.value(written).to(query.dtype).unflatten(-1, (self.heads, -1)).transpose(1, 2)
        if self.qk_norm:
            query, key = (F.normalize(each, dim=-1).to(value.dtype) for each in (query, key))
        reads, _ = decayed_reads(query, key, value, F.logsigmoid(self.decay), resets)
        # Slow heads sum more writes; this keeps all heads' reads of one size.
        scale = torch.sigmoid(-self.decay).sqrt()[:, None] * (1.0 if self.qk_norm else key.shape[-1] ** -0.5)
        if self.gate is not None:
            scale = scale * 2 * self.gate(state).sigmoid()[..., None]
        return (reads.transpose(1, 2) * scale).flatten(2)
