"""A Trainer that takes six steps on the corpus `small`. As a script, it is one rank of a run."""

import os
import sys

import torch
import transformers as hf

from gramgap.flows import api
from gramgap.warehouse.corpus import Corpus
from gramgap.warehouse.store import Warehouse

LOSSES = "select step, split, visible, target, loss from losses order by all"
PAD = 0  # a token of the text too, as where EOS pads


class TinyForCausalLM(hf.GPT2LMHeadModel):
    def __init__(self, config):
        super().__init__(config)
        if config.memory:
            self.memory = api.NgramMemory(config.n_embd, api.Tables(rows=4096))
            self.transformer.wte.register_forward_hook(
                lambda _, ids, embedded: embedded + self.memory(ids[0])
            )


def examples_of(corpus):
    """Documents cut to between 9 and 24 tokens, with a column that the Trainer must drop."""
    counts = {"train": 24, "val": 30}
    documents = {split: corpus.split(split).tokens.reshape(-1, 24)[:count] for split, count in counts.items()}
    return {
        split: [
            {"input_ids": row[: 9 + number % 16].tolist(), "title": "a"} for number, row in enumerate(rows)
        ]
        for split, rows in documents.items()
    }


def padded(examples, side="right"):
    assert all(set(each) == {"input_ids"} for each in examples)
    rows = [torch.tensor(each["input_ids"]) for each in examples]
    labels = torch.nn.utils.rnn.pad_sequence(rows, True, -100, side)
    mask = (labels != -100).long()
    positions = (mask.cumsum(1) - 1).clamp(min=0)
    return {
        "input_ids": labels.clamp(min=PAD),
        "attention_mask": mask,
        "position_ids": positions,
        "labels": labels,
    }


def trainer_for(collate=padded, memory=False, callbacks=(), **changes):
    settings = {
        "num_train_epochs": 2,
        "per_device_train_batch_size": 4,
        "gradient_accumulation_steps": 2,
        "learning_rate": 0.01,
        "save_strategy": "no",
        "use_cpu": True,
        "disable_tqdm": True,
    }
    args, examples = (
        hf.TrainingArguments("out", **settings | changes),
        examples_of(Corpus.open(Warehouse(), "small")),
    )
    hf.set_seed(args.seed)
    sizes = {"vocab_size": 32, "n_embd": 16, "n_layer": 1, "n_head": 2, "n_positions": 32}
    model = TinyForCausalLM(hf.GPT2Config(**sizes, bos_token_id=None, eos_token_id=None, memory=memory))
    return hf.Trainer(model, args, collate, examples["train"], examples["val"], callbacks=list(callbacks))


def record(name, trainer, checkpoint=None, **options):
    trainer.add_callback(api.RecorderCallback(trainer, name, "small", **options))
    trainer.train(resume_from_checkpoint=checkpoint)
    return trainer


if __name__ == "__main__":
    # The train probe is three batches, so one of two ranks must repeat one.
    trainer = trainer_for(per_device_train_batch_size=4 // int(os.environ["WORLD_SIZE"]), ddp_backend="gloo")
    record(sys.argv[1], trainer, every=2).save_model()
    assert api.runs()["state"].item() == "finished"
