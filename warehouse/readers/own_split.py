"""Files whose names say that their author has already held some of them out."""

import os
import re
from pathlib import Path

from ...kernels.errors import GramgapError
from .formats import File

TRAIN = re.compile(r"train(ing)?(set|data)?")
HELD_OUT = re.compile(r"(val|valid|validation|dev|devel|eval|evaluation|test|testing|h[eo]ldout)(set|data)?")
FILLERS = {"of", "set", "data", "split", "part", "shard"}
PROGRAMS = {".py", ".ipynb", ".sh", ".yaml", ".yml", ".toml", ".lua", ".js", ".ts", ".c", ".cpp", ".h", ".rs"}
FEW_FILES = 10


def refuse_own_split(files: list[File], option: str) -> None:
    """Pooling them would train on held-out text, and replace the split that others report on."""
    files = [file for file in files if file.path.suffix.lower() not in PROGRAMS]
    if len(files) < 2:
        return
    root = Path(os.path.commonpath([file.path.absolute() for file in files]))
    names = [file.path.absolute().relative_to(root) for file in files]
    held_out = [name for name in names if _says(HELD_OUT, name)]
    train = [name for name in names if _says(TRAIN, name)]
    if not held_out or (len(held_out) == len(names) and not train) or (option == "--val" and not train):
        return
    if files[0].format == "text":
        held_out = _held_out_texts(held_out, train, len(names))
    elif not train:
        held_out = [name for name in held_out if any(map(_is_bare, name.parts))]
    if held_out:
        other = next((name for name in train + names if name not in held_out), names[-1])
        raise GramgapError(
            f"{option} holds both train files and held-out ones: {other} and {held_out[0]}, in {root}. "
            "Name each side, with --train and --val. To pool them, name each file and give --val-fraction."
        )


def _held_out_texts(held_out: list[Path], train: list[Path], files: int) -> list[Path]:
    """A title may hold any word, so a name counts only if it mirrors a train name or says nothing else."""
    mirrored = {shape for name in train for shape in _shapes(TRAIN, name)}
    return [
        name
        for name in held_out
        if mirrored & _shapes(HELD_OUT, name)
        or (_is_bare(name.name) and ".txt" in name.suffixes and files <= FEW_FILES)
    ]


def _shapes(side: re.Pattern[str], name: Path) -> set[tuple[str, ...]]:
    """For each part of the path that names the side, its other words."""
    return {
        tuple(word for word in _words(part.removesuffix(name.suffix)) if not side.fullmatch(word))
        for part in name.parts
        if _says(side, Path(part))
    }


def _is_bare(part: str) -> bool:
    words = _words(part.split(".")[0])
    return len(words) == 1 and bool(HELD_OUT.fullmatch(words[0]))


def _says(side: re.Pattern[str], name: Path) -> bool:
    return any(map(side.fullmatch, _words(str(name))))


def _words(name: str) -> list[str]:
    name = re.sub(r"(?i)(h[eo]ld)[-_ ]?out", r"\1out", name)
    words = (word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name))
    return [word for word in words if word not in FILLERS]
