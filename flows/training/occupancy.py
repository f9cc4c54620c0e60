"""How many distinct train contexts share each hash bucket. A diagnostic: it never groups a gap."""

import numpy as np

from ...kernels.rows import hash_rows
from ...models.gpt import GPT
from ...warehouse.counts import count_corpus
from ...warehouse.runs import RunWriter
from .plan import Plan


def store_occupancy(writer: RunWriter, plan: Plan, model: GPT) -> None:
    """For each table's first hash, as it stands at the last step."""
    tables = plan.settings.tables
    if tables.addressing != "hashed":
        return
    for name, table in zip(tables.names, model.memory.tables, strict=True):
        sharing = np.zeros(tables.rows, np.int64)
        for part in count_corpus(plan.warehouse, plan.corpus, table.order).parts():
            contexts = np.ascontiguousarray(part.packing.to_columns(part.keys[part.r >= tables.min_r]).T)
            np.add.at(sharing, hash_rows(contexts, table.order, 1, tables.rows, table.hash_seed).ravel(), 1)
        contexts, buckets = np.unique(sharing, return_counts=True)
        writer.add(
            "occupancy", plan.schedule.steps, {"pathway": name, "contexts": contexts, "buckets": buckets}
        )
