"""The built-in text: the running Python's standard library, which needs no download."""

import os
import re
import sysconfig
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from ...kernels.errors import GramgapError
from ..readers.records import Text

CHARACTERS = 1200
HELD_OUT = 5  # one module in so many, by size. A tenth would be too few modules for an interval.
# Tests, other people's packages, and tables that a program wrote.
LEFT_OUT = re.compile(
    r"tests?|idle_test|(site|dist)-packages|__pycache__|config-.*|encodings|pydoc_data|"
    r"_sysconfig.*|(site|user)customize\.py|entities\.py|stringprep\.py|_casefix\.py|_opcode_metadata\.py"
)


def stdlib_documents(wanted: int | None = None) -> tuple[list[Text], list[Text]]:
    """Train and val: all documents, or a seeded subset in the same order. The source is the top-level module.

    A module is wholly on one side, since its parts share their names and their author's habits.
    """
    root = Path(sysconfig.get_path("stdlib"))
    documents = [
        Text(text, path.relative_to(root).parts[0].removesuffix(".py"))
        for path in sorted(_modules(root))
        for text in _cut_at_line_ends(path.read_text(encoding="utf-8"))
    ]
    if not documents:
        raise GramgapError(f"This Python keeps no source files in {root}. Ingest a corpus of your own.")
    if wanted is not None and wanted < 2:
        raise GramgapError(f"The built-in corpus needs at least 2 documents, not {wanted}.")
    by_size = [module for module, _ in Counter(each.source for each in documents).most_common()]
    held_out = set(by_size[HELD_OUT - 1 :: HELD_OUT])
    train = [each for each in documents if each.source not in held_out]
    in_train = {each.text for each in train}
    val = [each for each in documents if each.source in held_out and each.text not in in_train]
    if wanted is None:
        return train, val
    of_val = max(1, wanted * len(val) // len(documents))
    return _subset(train, wanted - of_val), _subset(val, of_val)


def _subset(documents: list[Text], size: int) -> list[Text]:
    return [documents[index] for index in sorted(np.random.RandomState(0).permutation(len(documents))[:size])]


def _modules(root: Path) -> Iterator[Path]:
    for folder, folders, names in os.walk(root):
        folders[:] = [name for name in folders if not LEFT_OUT.fullmatch(name)]
        yield from (
            Path(folder, name) for name in names if name.endswith(".py") and not LEFT_OUT.fullmatch(name)
        )


def _cut_at_line_ends(text: str) -> Iterator[str]:
    start = 0
    while start < len(text):
        end = text.find("\n", start + CHARACTERS) + 1 or len(text)
        yield text[start:end]
        start = end
