"""Why a target that came from elsewhere is not at the place in the corpus that is given for it."""

from .corpus import Corpus, SplitName


def why_not_there(corpus: Corpus, split: SplitName, doc: int, pos: int, target: int | None) -> str:
    starts, tokens = corpus.split(split).starts, corpus.split(split).tokens
    if not 0 <= doc < len(starts) - 1:
        return f"{split} has no document {doc:,}"
    length = starts[doc + 1] - starts[doc]
    if not 0 <= pos < length:
        return f"{split} document {doc:,} has {length:,} tokens, so no pos {pos:,}"
    token = tokens[starts[doc] + pos]
    return f"the target is {target}, but {split} document {doc:,} has {token} at pos {pos:,}"
