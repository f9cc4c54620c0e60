"""Hashes of tokens, computed where the tokens are. Every device gives the same rows."""

import torch
from torch import Tensor

from ..kernels import rows as kernels


def hash_rows(contexts: Tensor, rows: int, seed: int = 0, hashes: int = 1) -> Tensor:
    """[..., n] tokens -> [..., hashes] rows. Hash h owns rows h * rows to (h + 1) * rows."""
    if not contexts.is_cpu:
        return hash_portable(contexts, rows, seed, hashes)
    flat = contexts.reshape(-1, contexts.shape[-1]).to(torch.int32).contiguous().numpy()
    found = kernels.hash_rows(flat, flat.shape[1], hashes, rows, seed)
    return torch.from_numpy(found).view(*contexts.shape[:-1], hashes)


def hash_portable(contexts: Tensor, rows: int, seed: int, hashes: int) -> Tensor:
    """The same in torch's own operations. Signed words wrap as unsigned ones do."""
    each_hash = torch.arange(hashes, device=contexts.device)
    first, *others = contexts.long().unbind(-1)
    state = mix(torch.stack([first + _salt(seed, h) for h in range(hashes)], -1))
    for token in others:
        state = mix(state + token[..., None])
    return each_hash * rows + (_shifted(state, 32) * rows >> 32)


def mix(x: Tensor) -> Tensor:
    """The SplitMix64 finaliser."""
    x = (x ^ _shifted(x, 30)) * _signed(0xBF58476D1CE4E5B9)
    x = (x ^ _shifted(x, 27)) * _signed(0x94D049BB133111EB)
    return x ^ _shifted(x, 31)


def _shifted(x: Tensor, bits: int) -> Tensor:
    return x >> bits & (1 << 64 - bits) - 1


def _signed(word: int) -> int:
    return (word + (1 << 63)) % (1 << 64) - (1 << 63)


def _salt(seed: int, number: int) -> int:
    def mixed(x: int) -> int:
        x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9 % (1 << 64)
        x = (x ^ x >> 27) * 0x94D049BB133111EB % (1 << 64)
        return x ^ x >> 31

    return _signed(mixed((mixed(seed) + number + 1) % (1 << 64)))
