"""A short causal convolution for each channel, which reaches back no further than a reset."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F


class ShortConvolution(nn.Module):
    """y[t] = the sum over i of weight[i] * x[t - i * dilation]"""

    def __init__(self, width: int, kernel: int, dilation: int = 1) -> None:
        super().__init__()
        self.dilation = dilation
        self.weight = nn.Parameter(torch.empty(kernel, width).uniform_(-(kernel**-0.5), kernel**-0.5))

    def forward(self, x: Tensor, resets: Tensor) -> Tensor:
        """x: [B, T, width]. resets: [B, T]."""
        length = x.shape[1]
        segment = resets.cumsum(1)
        weight = self.weight.to(x.dtype)
        y = x * weight[0]
        for tap in range(1, len(weight)):
            back = tap * self.dilation
            together = F.pad(segment, (back, 0), value=-1)[:, :length] == segment
            y = y + F.pad(x, (0, 0, back, 0))[:, :length] * together[..., None] * weight[tap]
        return y
