"""A user's code as it was when the config was read: it is keyed, sent to workers and run from this copy."""

import ast
import sys
import threading
import traceback
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from importlib.abc import MetaPathFinder, SourceLoader
from importlib.machinery import ModuleSpec
from importlib.util import find_spec, resolve_name, spec_from_file_location
from pathlib import Path
from types import FunctionType
from typing import NamedTuple

from ..kernels.errors import GramgapError, require
from .identity import digest

_importing = threading.RLock()
has_run = threading.Event()  # whether this process has run any of a user's code


class SourceFile(NamedTuple):
    path: str
    text: bytes


@dataclass(frozen=True)
class Source:
    """A module, and those that it imports from its own folder or package."""

    module: str
    files: dict[str, SourceFile] = field(hash=False)  # by module

    @classmethod
    def read(cls, where: str) -> "Source":
        """From a file's path or a module's name. Nothing is run."""
        roots, module = _locate(where)
        files: dict[str, SourceFile] = {}
        waiting = list(_with_packages(module))
        while waiting:
            name = waiting.pop()
            if name not in files and (path := _file_of(roots, name)):
                files[name] = SourceFile(str(path), path.read_bytes())
                waiting += [each for found in _imports(name, files[name]) for each in _with_packages(found)]
        require(module in files, f"There is no Python source for {where} under {roots[0]}.")
        return cls(module, files)

    @cached_property
    def digest(self) -> str:
        """Comments, layout, and the name and folder of the file change nothing."""
        names = sorted(self.files, key=lambda name: (name != self.module, name))
        return digest(self.files[name].text for name in names)

    @property
    def path(self) -> str:
        return self.files[self.module].path

    @contextmanager
    def imported(self) -> Iterator[object]:
        """The module, run afresh. Afterwards its name stands for whatever it did before."""
        packages = {name.partition(".")[0] for name in self.files}

        def take_out() -> dict[str, object]:
            ours = [name for name in sys.modules if name.partition(".")[0] in packages]
            return {name: sys.modules.pop(name) for name in ours}

        has_run.set()
        with _importing, blaming([self]):
            finder, before = _Finder(self.files), take_out()
            sys.meta_path.insert(0, finder)
            try:
                __import__(self.module)
                yield sys.modules[self.module]
            finally:
                sys.meta_path.remove(finder)
                for module in take_out().values():
                    _keep_under_another_name(module)
                sys.modules.update(before)  # type: ignore[arg-type]


def _keep_under_another_name(module: object) -> None:
    """The compiler and pickle find a function's module by its name, and must find this very copy."""
    name = getattr(module, "__name__", "")
    alias = f"_{name.replace('.', '_')}_{id(module):x}"
    for each in vars(module).values():
        if isinstance(each, type | FunctionType) and each.__module__ == name:
            each.__module__ = alias
    vars(module)["__name__"], sys.modules[alias] = alias, module  # type: ignore[assignment]


@contextmanager
def blaming(sources: Sequence[Source]) -> Iterator[None]:
    """An error that passed through these files is told with their last line in it."""
    try:
        yield
    except (Exception, SystemExit) as error:
        files = {file.path: file for source in sources for file in source.files.values()}
        frames = [each for each in traceback.extract_tb(error.__traceback__) if each.filename in files]
        if not frames:
            raise
        cause = str(error) if isinstance(error, GramgapError) else f"{type(error).__name__}: {error}"
        raise GramgapError(at_line(files[frames[-1].filename], frames[-1].lineno or 1, cause)) from error


def at_line(file: SourceFile, line: int, cause: str) -> str:
    lines = file.text.decode("utf-8-sig", errors="replace").splitlines()
    return f"{cause}\n  {file.path}, line {line}\n    {''.join(lines[line - 1 : line]).strip()}"


def _locate(where: str) -> tuple[list[Path], str]:
    """The folders that its imports start from, and its name there."""
    if where.endswith(".py"):
        path = Path(where)
        require(path.is_file(), f"There is no file {path}.")
        require(
            "." not in path.stem, f"Python cannot import {path.name}. Leave only the last dot in its name."
        )
        require(not _is_taken(path.stem), f"{path.name} would hide the module {path.stem}. Rename the file.")
        root = next(each for each in path.parents if not (each / "__init__.py").is_file())
        inside = path.relative_to(root).with_suffix("").parts
        if not all(map(str.isidentifier, inside)) or _is_taken(inside[0]):
            return [path.parent], path.stem
        return [root, path.parent], ".".join(inside)  # as a module of its package, and as a script
    package = where.partition(".")[0]
    require(not _is_taken(package), f"{where} is no module of your own.")
    try:
        spec = find_spec(package)
    except (ImportError, ValueError):
        spec = None
    places = spec and (list(spec.submodule_search_locations or ()) or [spec.origin])
    if not places or not places[0]:
        raise GramgapError(
            f"There is no module {package} to import. Install it, or name its file, as in {package}.py:Class."
        )
    return [Path(places[0]).parent], where


def _is_taken(package: str) -> bool:
    return package in sys.stdlib_module_names or package in ("gramgap", "torch", "numpy", "numba")


def _with_packages(module: str) -> Iterator[str]:
    parts = module.split(".")
    return (".".join(parts[:end]) for end in range(1, len(parts) + 1))


def _file_of(roots: list[Path], module: str) -> Path | None:
    if _is_taken(module.partition(".")[0]):
        return None
    places = [root.joinpath(*module.split(".")) for root in roots]
    files = (each for place in places for each in (place / "__init__.py", Path(f"{place}.py")))
    return next(filter(Path.is_file, files), None)


def _imports(module: str, file: SourceFile) -> Iterator[str]:
    """Whatever might be a module, among the names that the file imports."""
    try:
        tree = ast.parse(file.text, file.path)
    except (SyntaxError, ValueError) as error:
        cause = f"{type(error).__name__}: {getattr(error, 'msg', error)}"
        raise GramgapError(at_line(file, getattr(error, "lineno", None) or 1, cause)) from error
    package = module if file.path.endswith("__init__.py") else module.rpartition(".")[0]
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (each.name for each in node.names)
        elif isinstance(node, ast.ImportFrom) and node.level <= (package.count(".") + 1 if package else 0):
            base = resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{base}.{each.name}" for each in node.names)


class _Finder(MetaPathFinder, SourceLoader):
    """It knows no file times, so no bytecode is read or written."""

    def __init__(self, files: dict[str, SourceFile]) -> None:
        self.files = files

    def find_spec(
        self, fullname: str, path: Iterable[str] | None, target: object = None
    ) -> ModuleSpec | None:
        if fullname in self.files:
            return spec_from_file_location(fullname, self.files[fullname].path, loader=self)
        is_bare_folder = any(name.startswith(f"{fullname}.") for name in self.files)
        return ModuleSpec(fullname, None, is_package=True) if is_bare_folder else None

    def get_filename(self, fullname: str) -> str:
        return self.files[fullname].path

    def get_data(self, path: str) -> bytes:
        return next((file.text for file in self.files.values() if file.path == path), None) or (
            Path(path).read_bytes()
        )
