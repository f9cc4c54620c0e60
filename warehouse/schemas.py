"""The columns of every Parquet table of rows, in type names that both pyarrow and DuckDB know."""

TRACE_STEPS_PER_NAT = 512  # rounding to these errs by under 0.001 nats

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
    },
    # What the counts of one order say about a sample.
    "frequencies": {"idx": "int64", "context": "int32[]", "r": "int64", "r_target": "int64"},
    # Scores. The manifest gives each file's sample, and an audit's gives its condition.
    "scores": {"step": "int32", "idx": "int64", "loss": "float"},
    "trace": {"step": "int32", "idx": "int64", "rounded_loss": "int32"},
    "steps": {"step": "int32", "epoch": "double", "train_loss": "double", "val_loss": "double"},
    "injections": {"step": "int32", "split": "string", "pathway": "string", "rms": "double"},
}
