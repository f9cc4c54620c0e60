"""From a frame of pixels to one vector."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ...kernels.compiled import kernel
from .glyphs import SLOT
from .network import Frames
from .screen import unpack
from .stages import SLOTS

GLIMPSE = 24
_HIDDEN = 64
_MAX_SALIENCE = 12.0  # bounded, so that its exponential neither overflows nor vanishes


class Retina(nn.Module):
    """One encoder reads each of the 16 slots, both channels at once; learned attention pools them."""

    def __init__(self, width: int = GLIMPSE) -> None:
        super().__init__()
        # Without biases an empty slot encodes to zero, and does not dilute the others.
        self.encoder = nn.Sequential(
            nn.Linear(2 * SLOT * SLOT, _HIDDEN, bias=False),
            nn.ReLU(),
            nn.Linear(_HIDDEN, width + 1, bias=False),
        )

    def forward(self, frames: Frames) -> Tensor:
        """(trial, width) of one tick's frames, or (tick, trial, width) of a film."""
        packed = frames.packed
        # A batch has some 50,000 slots but a few hundred different ones, and each is encoded once.
        patches, which = distinct_patches(packed.reshape(-1, *packed.shape[-3:]))
        encoded = self.encoder(torch.from_numpy(unpack(patches)).float())
        salience, codes = encoded[:, :1], encoded[:, 1:]
        weights = (_MAX_SALIENCE * (salience / _MAX_SALIENCE).tanh()).exp()
        pooled = F.embedding_bag(torch.from_numpy(which), weights * codes, mode="sum")
        return F.rms_norm(pooled, pooled.shape[1:], eps=1e-6).unflatten(0, packed.shape[:-3])


@kernel()
def distinct_patches(frames: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """(frame, 2, 32, SLOTS) -> its different slots as (patch, 32) lines, and (frame, 16) indices."""
    which = np.zeros((len(frames), 2 * SLOTS), np.int64)
    patches = np.empty((which.size + 1, 2 * SLOT), np.uint16)
    patches[0] = 0  # the empty slot, by far the commonest
    table = np.zeros(2 * which.size + 1, np.int32)
    found = 1
    for frame in range(len(frames)):
        for place in range(2 * SLOTS):
            row, slot = divmod(place, SLOTS)
            ink = checksum = 0
            for line in range(2 * SLOT):
                bits = frames[frame, line // SLOT, row * SLOT + line % SLOT, slot]
                patches[found, line] = bits
                ink |= bits
                checksum += bits * (line + 1) ** 3
            if not ink:
                continue
            bucket = checksum % len(table)
            while table[bucket] and not _same(patches[table[bucket]], patches[found]):
                bucket = (bucket + 1) % len(table)
            if not table[bucket]:
                table[bucket] = found
                found += 1
            which[frame, place] = table[bucket]
    return patches[:found], which


@kernel(inline="always")
def _same(first: np.ndarray, second: np.ndarray) -> bool:
    difference = 0
    for line in range(2 * SLOT):
        difference |= first[line] ^ second[line]
    return difference == 0
