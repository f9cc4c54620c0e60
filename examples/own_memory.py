"""A memory of your own: a row for each pair of tokens with one between them, behind a gate.

gramgap run examples/own_memory.toml
"""

from torch import nn

from gramgap.flows import api


class SkipGram(api.Memory):
    stateless = True  # forward stores nothing and draws nothing, so threads can share it

    def __init__(self, shape: api.Shape, rows: int = 4096) -> None:  # its keywords are its settings
        super().__init__()
        self.sites = ("0.output",)
        self.table = api.Rows(rows, shape.width, init="zero")
        self.gate = nn.Linear(shape.width, 1)

    def forward(self, site, hidden, batch: api.Batch):
        pair = batch.contexts[..., ::2]  # the first and the last of three tokens
        row = api.hash_rows(pair, len(self.table))[..., 0]
        return self.table(row) * self.gate(hidden).sigmoid()
