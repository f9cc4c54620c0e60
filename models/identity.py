"""What stands for the model's code in a run's key.

As released, code stands in the key by a declared version, so an upgrade that leaves results alone orphans
no run. A test pins seeded losses to that version. Code that someone has edited since stands by its digest.
"""

import ast
import hashlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

ROOT = Path(__file__).parents[1]
NOT_IN_TRAINING = {
    *("addressing", "allocator", "audit", "changes", "costs", "designs", "footprint", "foreign"),
    *("generation", "hub", "identity", "ngram_memory", "side_effects", "sources"),
}


@dataclass(frozen=True)
class Code:
    version: int  # raise it when seeded losses move
    released: str  # the digest of the code that is known to give that version's losses
    found: str  # the digest of the code that is here

    @property
    def key(self) -> str:
        return str(self.version) if self.found == self.released else f"{self.version}+edited.{self.found}"


def digest(texts: Iterable[bytes]) -> str:
    """Of what some Python does. Comments, docstrings, layout and the version of Python change nothing."""
    words = [word for text in texts for word in _words(ast.parse(text))]
    return hashlib.sha256(" ".join(words).encode()).hexdigest()[:12]


def _words(node: Any) -> Iterator[str]:
    if isinstance(node, list):
        for each in node:
            yield from _words(each)
    elif not isinstance(node, ast.AST):
        yield repr(node)
    elif not _is_docstring(node):
        yield f"{type(node).__name__}("
        for name, value in ast.iter_fields(node):
            if isinstance(node, ast.JoinedStr):  # some Pythons pad these with empty text
                value = [each for each in value if getattr(each, "value", None) != ""]
            if name == "is_lazy":
                value = value or None
            # A field that a later Python adds is empty where it is not used, and must change nothing.
            if words := [] if value is None else list(_words(value)):
                yield from (f"{name}=", *words)
        yield ")"


def _is_docstring(node: ast.AST) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)


# Read as the models are imported: an edit made while a process runs is not the code that it runs.
def _found(*patterns: str) -> str:
    paths = sorted(path for pattern in patterns for path in ROOT.glob(pattern))
    return digest(path.read_bytes() for path in paths if path.stem not in NOT_IN_TRAINING)


_language_model = _found(
    "models/*.py", "models/backbones/*.py", "models/memories/*.py", "kernels/rows.py", "kernels/softmax.py"
)
LANGUAGE_MODEL = Code(2, "61363a69f555", _language_model)
CURRICULUM = Code(
    1, "63154d285997", _found("models/curriculum/*.py", "models/networks/*.py", "models/muon.py")
)
