"""Files whose names say that their author has already held some of them out."""

import os
import re
from pathlib import Path

from ...kernels.errors import GramgapError
from .compression import COMPRESSED
from .formats import File

TRAIN = re.compile(r"train(ing)?(set|data)?")
HELD_OUT = re.compile(r"(val|valid|validation|dev|devel|eval|evaluation|test|testing|h[eo]ldout)(set|data)?")
VAL = re.compile(r"(val|valid|validation|h[eo]ldout)(set|data)?")  # unlike "test", seldom meant otherwise
FILLERS = {"of", "set", "data", "split", "part", "shard"}
PROGRAMS = {
    *(".py", ".ipynb", ".sh", ".yaml", ".yml", ".toml", ".lua", ".js", ".ts", ".c", ".cpp", ".h", ".rs"),
    *(".java", ".go", ".rb", ".cs", ".kt", ".php"),
}
MANUALS = {".md", ".rst"}
FEW_NAMES = 10


def refuse_own_split(files: list[File], option: str) -> None:
    """Pooling them would train on held-out text, and replace the split that others report on."""
    is_project = 2 * sum(file.path.suffix.lower() in PROGRAMS | MANUALS for file in files) > len(files)
    files = [file for file in files if file.path.suffix.lower() not in PROGRAMS]
    if len(files) < 2:
        return
    root = Path(os.path.commonpath([file.path.absolute() for file in files]))
    names = [file.path.absolute().relative_to(root) for file in files]
    held_out = [name for name in names if _says(HELD_OUT, name)]
    train = [name for name in names if _says(TRAIN, name)]
    if not held_out or (len(held_out) == len(names) and not train) or (option == "--val" and not train):
        return
    evidence = _Names(names, files[0].format == "text", is_project)
    if held_out := [name for name in held_out if any(map(evidence.is_held_out, _parts(name)))]:
        others = [name for name in train + names if name != held_out[0]]
        other = next((name for name in others if not _says(HELD_OUT, name)), others[0])
        raise GramgapError(
            f"{option} holds both train files and held-out ones: {other} and {held_out[0]}, in {root}. "
            "Name each side, with --train and --val. To pool them, name each file and give --val-fraction."
        )


class _Names:
    """The names of some files and their folders. A title may hold any word, so one seldom decides."""

    def __init__(self, names: list[Path], are_texts: bool, is_project: bool) -> None:
        parts = {part for name in names for part in _parts(name)}
        train = [part for part in parts if _says(TRAIN, part)]
        self._is_project = is_project
        self._train = {_without(TRAIN, part) for part in train}
        self._all = {tuple(_words(part)) for part in parts}
        self._has_train = any(" " not in part or not are_texts for part in train)
        self._are_texts = are_texts
        # Shards differ only in their numbers. Many different names are titles.
        self._are_titles = are_texts and len(self._all) > FEW_NAMES

    def is_held_out(self, part: str) -> bool:
        if not _says(HELD_OUT, part):
            return False
        rest = _without(HELD_OUT, part)
        if rest in self._train:
            return True
        if self._is_project:  # programs and manuals have dev/ and validation.md for reasons of their own
            return False
        if not rest or rest in self._all:
            return not self._are_titles or _says(VAL, part) or _words(part) == ["dev"]
        is_title = self._are_titles or (self._are_texts and " " in part)
        return not is_title and (self._has_train or _says(VAL, part))


def _parts(name: Path) -> list[str]:
    """Its folders, and its own name without the suffixes that tell a format."""
    if name.suffix.lower() in COMPRESSED:
        name = name.with_suffix("")
    is_side = _says(TRAIN, name.suffix) or _says(HELD_OUT, name.suffix)  # as in wiki.train
    return [*name.parts[:-1], name.name if is_side else name.stem]


def _without(side: re.Pattern[str], part: str) -> tuple[str, ...]:
    return tuple(word for word in _words(part) if not side.fullmatch(word))


def _says(side: re.Pattern[str], name: Path | str) -> bool:
    return any(map(side.fullmatch, _words(str(name))))


def _words(name: str) -> list[str]:
    name = re.sub(r"(?i)(h[eo]ld)[-_ ]?out", r"\1out", name)
    words = (word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name))
    return [word for word in words if word not in FILLERS]
