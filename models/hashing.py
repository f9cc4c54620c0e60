"""Hashes of tokens, computed where the tokens are. Every device gives the same rows."""

import torch
from torch import Tensor

from ..kernels import rows as kernels
from . import devices


def hash_rows(contexts: Tensor, rows: int, seed: int = 0, hashes: int = 1) -> Tensor:
    """[..., n] tokens -> [..., hashes] rows. Hash h owns rows h * rows to (h + 1) * rows."""
    if not devices.takes_kernels(contexts):
        return hash_salted(contexts, rows, salts(contexts.new_full((), seed, dtype=torch.int64), hashes))
    flat = contexts.reshape(-1, contexts.shape[-1]).to(torch.int32).contiguous().numpy()
    found = kernels.hash_rows(flat, flat.shape[1], hashes, rows, seed)
    return torch.from_numpy(found).view(*contexts.shape[:-1], hashes)


def salts(seed: Tensor, hashes: int) -> Tensor:
    return mix(mix(seed) + torch.arange(1, hashes + 1, device=seed.device))


def hash_salted(contexts: Tensor, rows: int, salts: Tensor) -> Tensor:
    """The same in torch's own operations. Signed words wrap as unsigned ones do."""
    state = salts
    for token in contexts.long().split(1, -1):
        state = mix(state + token)
    return (_shifted(state, 32) * rows >> 32) + torch.arange(0, len(salts) * rows, rows, device=salts.device)


def mix(x: Tensor) -> Tensor:
    """The SplitMix64 finaliser."""
    x = (x ^ _shifted(x, 30)) * _signed(0xBF58476D1CE4E5B9)
    x = (x ^ _shifted(x, 27)) * _signed(0x94D049BB133111EB)
    return x ^ _shifted(x, 31)


def _shifted(x: Tensor, bits: int) -> Tensor:
    return x >> bits & (1 << 64 - bits) - 1


def _signed(word: int) -> int:
    return (word + (1 << 63)) % (1 << 64) - (1 << 63)
