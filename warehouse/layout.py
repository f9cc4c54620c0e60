"""What writers and readers must agree on: the names of files, and the ids of what is derived."""

from .files import fingerprint

TARGETS, TRIALS, OWN_TOKENS = "targets.parquet", "trials.parquet", "tokens.npy"
FREQUENCIES, MATCHES, SCORES = "frequencies.parquet", "matches.parquet", "scores.parquet"
SUMS = "sums.parquet"
TOKENIZER, VOCABULARY = "tokenizer.json", "vocabulary.parquet"


def frequencies_id(sample: str, order: int) -> str:
    return fingerprint(sample, order)


def matches_id(sample: str) -> str:
    return fingerprint("matches", sample)


def baseline_id(text: str, sample: str) -> str:
    return fingerprint("kneser-ney", text, sample)


def vocabulary_id(corpus: str) -> str:
    return fingerprint("vocabulary", corpus)


def writer_lock(run: str, tag: str = "") -> str:
    return f"writer-{run}{tag}"
