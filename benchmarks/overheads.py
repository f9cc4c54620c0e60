"""What the trace, the Recorder, the audit, the matrix memory and the curriculum's frames cost.

python benchmarks/overheads.py TEXT.jsonl
"""

import os
import statistics
import sys
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch
from ingest import first_texts, write_jsonl
from planning import plan_of
from timing import best_of, timed

from gramgap.flows import api
from gramgap.flows.studies.training import running
from gramgap.models.allocator import keep_freed_memory
from gramgap.models.curriculum.screen import Script
from gramgap.models.curriculum.trainer import CurriculumTrainer, training_trials
from gramgap.models.memories.matrices import decayed_reads
from gramgap.models.probe import probe
from gramgap.models.runtime import torch_threads
from gramgap.models.trainer import Trainer
from gramgap.warehouse.runs import RunWriter, writing_run
from gramgap.warehouse.store import Warehouse


def trainer_of(plan):
    return Trainer(plan.model(), plan.data.dataset, plan.runtime)


def trace():
    """Storing is timed alone, as though none of it overlapped with training."""
    plan = plan_of(
        Warehouse(), api.configure(changes={"corpus": "text", "probe.trace": True, "probe.steps": [392]})
    )
    samples, events = plan.data.samples, trainer_of(plan).events()
    next(events)
    computing, steps = timed(lambda: list(islice(events, 200)))
    events.close()
    with writing_run(plan.warehouse, plan.id, plan.facts()) as writer:
        storing, _ = timed(
            lambda: ([running._store(writer, step, samples) for step in steps], RunWriter.flush(writer))
        )
    size = sum(file["bytes"] for file in writer.run["files"].values() if file["table"] == "trace")
    targets = sum(len(step.online.idx) + len(step.val_trace.idx) for step in steps)
    print(
        f"trace: {storing / computing:.2%} of the same evaluations unstored, {size / targets:.2f} "
        "bytes a target"
    )


def recorder():
    plan = plan_of(Warehouse(), api.configure(changes={"corpus": "text"}))
    events = trainer_of(plan).events()
    step = statistics.median(timed(lambda: next(events))[0] for _ in range(40))
    events.close()
    rows = torch.from_numpy(plan.corpus.train.tokens[: 96 * 32 * 129].astype(np.int64)).view(96, 32, 129)
    losses = torch.rand(32, 128) * 8

    def record(name, steps=480):
        with api.Recorder(name, plan.corpus) as each:
            inside = timed(
                lambda: [
                    each.record(at, rows[at % 96, :, :-1], rows[at % 96, :, 1:], losses)
                    for at in range(steps)
                ]
            )[0]
        return inside / steps

    record("warm", 2)
    whole, inside = timed(lambda: record("timed"))
    assert api.sql("select count(*) from stored_trace", runs=["timed"]).item() == 480 * 32 * 128
    print(
        f"Recorder: {inside / step:.2%} of a {step * 1e3:.0f} ms step in the loop, "
        f"{whole / 480 / step:.2%} with all of its writing"
    )


def audit():
    settings = api.configure(
        changes={"corpus": "text", "train.steps": 2, "matrices.d": True, "tables.rows": 1 << 16}
    )
    api.train(settings, "audited")
    plan = plan_of(Warehouse(), settings)
    trainer = trainer_of(plan)
    with trainer.runtime.spread(trainer.lanes) as spread:
        plain, _ = best_of(
            lambda: probe(
                trainer.model.score,
                plan.data.dataset.val_probe,
                trainer.feeder.rows_at_once,
                spread=spread,
                needs=trainer.model.needs,
            )
        )
    seconds, _ = timed(lambda: api.audit("audited"))
    print(
        f"audit of {len(api.sql('from audits'))} pathways: {seconds / plain:.2f} plain evaluations, "
        "loading and storing included"
    )


def matrices():
    def loop(query, key, value, log_decay, resets):
        state, reads = query.new_zeros(*query.shape[:2], 32, 32), []
        kept = log_decay.exp()[:, None, None] * ~resets.T[:, :, None, None, None]
        for q, k, v, keep in zip(query.unbind(2), key.unbind(2), value.unbind(2), kept, strict=True):
            state = torch.addcmul(state * keep, k[..., None], v[..., None, :])
            reads.append(q[..., None, :] @ state)
        return torch.cat(reads, 2), state

    inputs = [each.requires_grad_() for each in (*torch.randn(3, 16, 2, 256, 32), -torch.rand(2) / 10)]
    resets = torch.rand(16, 256) < 0.005
    with torch_threads(os.cpu_count()):
        (ours, found), (theirs, expected) = (
            best_of(lambda form=form: torch.autograd.grad(form(*inputs, resets)[0].mean(), inputs), 9)
            for form in (decayed_reads, loop)
        )
    torch.testing.assert_close(found, expected, atol=1e-4, rtol=1e-2)
    print(
        f"matrix memory, forward and backward at length 256: {ours * 1e3:.1f} ms, {theirs / ours:.1f}x "
        "the token loop"
    )


def frames():
    settings = api.configure_curriculum("full", {"stage_steps": [1, 1, 1, 1, 1000]})
    with torch_threads(1):
        events = CurriculumTrainer(settings).events()
        list(islice(events, 10))
        training_time, _ = timed(lambda: list(islice(events, 40)))
    drawing, _ = timed(
        lambda: [Script.of(training_trials(settings, step)).film().shape for step in range(11, 51)]
    )
    print(f"curriculum: problems and frames take {drawing / training_time:.1%} of a step")


if __name__ == "__main__":
    keep_freed_memory()  # as the commands that train do
    with TemporaryDirectory() as folder:
        os.environ["GRAMGAP_WAREHOUSE"] = folder
        api.ingest(
            "text",
            write_jsonl(Path(folder) / "text.jsonl", first_texts(Path(sys.argv[1]), 6_000_000)),
            vocab_size=2048,
        )
        for part in trace, recorder, audit, matrices, frames:
            part()
