"""What stands for a model in a run's key: the settings that were changed, and the code that computes it.

As released, code stands in the key by a declared version, so an upgrade that leaves results alone orphans
no run. A test pins seeded losses to that version. Code that someone has edited since stands by its digest.
"""

import ast
import hashlib
from collections.abc import Iterator
from dataclasses import MISSING, Field, dataclass, fields, is_dataclass
from pathlib import Path
from typing import Any

ROOT = Path(__file__).parents[1]
NOT_IN_TRAINING = {"allocator", "audit", "causality", "foreign", "hub", "identity"}


@dataclass(frozen=True)
class Code:
    version: int  # raise it when seeded losses move
    released: str  # the digest of the code that is known to give that version's losses
    found: str  # the digest of the code that is here

    @property
    def key(self) -> str:
        return str(self.version) if self.found == self.released else f"{self.version}+edited.{self.found}"


def changes(settings: Any) -> Any:
    """What differs from the defaults, as JSON, so that a setting added later changes no key."""
    if isinstance(settings, tuple):
        return [changes(each) for each in settings]
    if not is_dataclass(settings):
        return int(settings) if isinstance(settings, float) and settings.is_integer() else settings
    return {
        each.name: changes(getattr(settings, each.name))
        for each in fields(settings)
        if getattr(settings, each.name) != _default(each)
    }


def _default(field: Field[Any]) -> Any:
    return field.default if field.default_factory is MISSING else field.default_factory()


def digest(paths: list[Path]) -> str:
    """Of what the files do. Comments, docstrings, layout and the version of Python change nothing."""
    words = [word for path in sorted(paths) for word in _words(ast.parse(path.read_bytes()))]
    return hashlib.sha256(" ".join(words).encode()).hexdigest()[:12]


def _words(node: Any) -> Iterator[str]:
    if isinstance(node, list):
        for each in node:
            yield from _words(each)
    elif not isinstance(node, ast.AST):
        yield repr(node)
    elif not _says_nothing(node):
        yield f"{type(node).__name__}("
        for _, value in ast.iter_fields(node):
            yield from _words([] if value is None else value)
        yield ")"


def _says_nothing(node: ast.AST) -> bool:
    docstring = isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
    return docstring or (isinstance(node, ast.Constant) and node.value == "")  # some Pythons pad f-strings so


# Read as the models are imported: an edit made while a process runs is not the code that it runs.
_language_model = [path for path in ROOT.glob("models/*.py") if path.stem not in NOT_IN_TRAINING]
_kernels = [ROOT / "kernels/rows.py", ROOT / "kernels/softmax.py"]
LANGUAGE_MODEL = Code(2, "39c144b849a9", digest(_language_model + _kernels))
CURRICULUM = Code(1, "910c4e607c04", digest(list(ROOT.glob("models/curriculum/*.py"))))
