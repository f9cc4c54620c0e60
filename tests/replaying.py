"""A stand-in for CUDA graphs on a CPU, with their rules.

A capture changes nothing, and may not read a tensor from the host. A replay runs no Python of the model's:
only the operations that were recorded, with the numbers that they had, on the very same tensors.
"""

from contextlib import contextmanager, nullcontext

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from gramgap.models import devices

HOST_READS = {torch.ops.aten._local_scalar_dense.default, torch.ops.aten.nonzero.default}


def written(operation, args, kwargs):
    declared = operation._schema.arguments
    given = dict(zip((each.name for each in declared), args, strict=False)) | kwargs
    names = [each.name for each in declared if each.alias_info and each.alias_info.is_write]
    return [each for name in names for each in tree_leaves(given.get(name)) if each is not None]


class Recording(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.operations, self.overwritten, self.host_reads = [], [], []

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        self.overwritten += [(each.data, each.detach().clone()) for each in written(operation, args, kwargs)]
        result = operation(*args, **kwargs)
        if operation in HOST_READS:
            self.host_reads.append(str(operation))
        if not operation.is_view and torch.Tag.inplace_view not in operation.tags:
            self.operations.append((operation, args, kwargs, result))
        return result

    @torch.no_grad()
    def replay(self):
        for operation, args, kwargs, result in self.operations:
            for fixed, fresh in zip(
                tree_leaves(result), tree_leaves(operation(*args, **kwargs)), strict=True
            ):
                if isinstance(fixed, torch.Tensor) and fixed is not fresh:
                    fixed.data.copy_(fresh)


class SimulatedGraphs:
    replays = 0

    def rehearsing(self):
        return nullcontext()

    @contextmanager
    def host_reads(self):
        with Recording() as recording:
            yield recording.host_reads

    def same_draws(self):
        return nullcontext()

    def capture(self, work):
        with Recording() as recording:
            outputs = work()
        for tensor, before in reversed(recording.overwritten):
            tensor.copy_(before)
        assert not recording.host_reads

        def replay():
            SimulatedGraphs.replays += 1
            recording.replay()

        return replay, outputs


def as_on_a_gpu(monkeypatch, graphs=SimulatedGraphs):
    monkeypatch.setattr(devices, "takes_kernels", lambda tensor: False)
    monkeypatch.setattr(devices, "graphs_for", lambda device: graphs and graphs())
    monkeypatch.setattr(SimulatedGraphs, "replays", 0)
