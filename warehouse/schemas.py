"""The columns of every Parquet table of rows, in type names that both pyarrow and DuckDB know."""

LEAST_LOSS = -1e-4  # a loss of zero, after rounding
TRACE_STEPS_PER_NAT = 512  # rounding to these errs by under 0.001 nats

ADDED_IN_FORMAT_2 = {"targets": ("sequence_hash", "sequence_pos")}

SCHEMAS: dict[str, dict[str, str]] = {
    # A sample's identity, written once.
    "targets": {
        "idx": "int64",
        "doc": "int64",
        "pos": "int64",
        "visible": "int32",
        "target": "int32",
        "unit": "int64",
        "seen": "int64",
        "place": "int64",
        "depth": "int16",
        "sequence_hash": "int64",
        "sequence_pos": "int32",
    },
    # What the counts of one order say about a sample. `unit` is repeated, so that a gap takes one join.
    "frequencies": {"idx": "int64", "context": "int32[]", "r": "int64", "r_target": "int64", "unit": "int64"},
    # What the train split holds of the text around a probe's targets, and how many bytes each stands for.
    "matches": {
        "idx": "int64",
        "match": "int16",
        "repeat": "int16",
        "copied": "bool",
        "part": "int64",
        "copied_share": "float",
        "bytes": "int32",
    },
    "vocabulary": {"id": "int32", "text": "string", "raw": "binary", "bytes": "int32"},
    # Scores. The manifest gives each file's sample, and an audit's gives its condition.
    "scores": {"step": "int32", "idx": "int64", "loss": "float"},
    "trace": {"step": "int32", "idx": "int64", "rounded_loss": "int32"},
    # What a large run's scores and trace add up to, so that a gap need not read them. `total` is in ticks.
    "unit_sums": {
        "step": "int32",
        "split": "string",
        "unit": "int64",
        "r": "int64",
        "total": "int64",
        "n": "int64",
    },
    "trace_sums": {"step": "int32", "split": "string", "r": "int64", "total": "int64", "n": "int64"},
    "guesses": {"step": "int32", "idx": "int64", "guessed": "bool"},
    "steps": {
        "step": "int32",
        "epoch": "double",
        "train_loss": "double",
        "val_loss": "double",
        "weight": "int64",
    },
    "injections": {"step": "int32", "split": "string", "pathway": "string", "rms": "double"},
    "occupancy": {"step": "int32", "pathway": "string", "contexts": "int64", "buckets": "int64"},
    # The curriculum: who a sample's trials are, and what a network wrote in them.
    "trials": {
        "trial": "int64",
        "stage": "int16",
        "criterion": "string",
        "threshold": "double",
        "aim": "double",
        "prompt": "string",
        "answer": "string",
        "delay": "int16",
        "operation": "string",
        "left_digits": "int16",
        "right_digits": "int16",
        "carries": "int16",
    },
    "answers": {"step": "int32", "trial": "int64", "written": "string", "correct": "bool"},
    "films": {"step": "int32", "trial": "int64", "tick": "int16", "phase": "string", "pixels": "binary"},
    "readouts": {
        "step": "int32",
        "tick": "int16",
        "phase": "string",
        "quantity": "string",
        "n_trials": "int64",
        "n_right": "int64",
        "n_right_untrained": "int64",
        "n_commonest": "int64",
    },
}
