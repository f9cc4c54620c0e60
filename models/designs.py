"""From a name in a config to a class and its settings. Torch is loaded only when a class is asked for."""

import inspect
from collections.abc import Callable, Collection, Iterable, Mapping
from copy import deepcopy
from dataclasses import MISSING, dataclass, field, fields, is_dataclass, replace
from functools import lru_cache
from importlib import import_module
from pathlib import Path
from typing import Any, Literal, get_args, get_type_hints

from ..kernels.errors import GramgapError, require
from .sections import MemorySettings, default_of
from .sources import Source, at_line

Kind = Literal["memories", "backbones", "networks"]
REQUIRED = MISSING  # the default of a setting that has none
LIKE_DEFAULT = {bool: bool, int: int | float | None, float: float | None, str: str}  # with no annotation


def built_in(kind: Kind) -> list[str]:
    return sorted(path.stem for path in Path(__file__).with_name(kind).glob("[!_]*.py"))


@dataclass(frozen=True)
class Design:
    """A class, with the type and the default of each of its settings."""

    module: type[Any]
    types: dict[str, Any]
    defaults: dict[str, Any]
    section: type[Any] | None  # the dataclass that it takes its settings in, if it does


@dataclass(frozen=True)
class Part:
    """A memory, a backbone or a curriculum's network, as a config asks for it."""

    use: str  # a built-in design's name, or `file.py:Class`, or `module:Class`
    changes: Mapping[str, Any] = field(default_factory=dict, hash=False)  # from its defaults
    source: Source | None = field(default=None, repr=False)
    kind: Kind = "memories"

    @classmethod
    def find(cls, use: str, kind: Kind) -> "Part":
        """At its defaults. A user's code is read, but not yet run."""
        if use in built_in(kind):
            return cls(use, kind=kind)
        where, _, name = use.rpartition(":")
        require(
            bool(where) and name.isidentifier(),
            f"{use!r} is none of the built-in {kind} ({', '.join(built_in(kind))}). "
            "Name one of your own as file.py:Class, or module:Class.",
        )
        return cls(use, source=Source.read(where), kind=kind)

    @property
    def design(self) -> Design:
        return _design(self.use, self.source, self.kind)

    @property
    def code(self) -> str:
        """What stands for the design in a run's key."""
        return f"{self.use.rpartition(':')[2]} {self.source.digest}" if self.source else self.use

    @property
    def values(self) -> dict[str, Any]:
        return self.design.defaults | dict(self.changes)

    @property
    def settings(self) -> MemorySettings:
        """What the design knows of its own settings. One that takes keywords knows nothing."""
        settings = self.design.section(**self.changes) if self.design.section else None
        return settings if isinstance(settings, MemorySettings) else MemorySettings()

    def changed(self, changes: Mapping[str, Any]) -> "Part":
        defaults, changes = self.design.defaults, {**self.changes, **changes}
        return replace(self, changes={key: value for key, value in changes.items() if value != defaults[key]})

    def reset(self, keys: Collection[str]) -> "Part":
        return replace(self, changes={key: value for key, value in self.changes.items() if key not in keys})

    def build(self, *shape: Any) -> Any:
        """A network is given no shape."""
        design, changes = self.design, deepcopy(dict(self.changes))  # a constructor may use up a list
        if design.section:
            return design.module(*shape, design.section(**changes))
        return design.module(*shape, **changes)

    def fault(self, function: Callable[..., Any], cause: str) -> GramgapError:
        return _fault(self.source, function, cause)


def sources_of(parts: Iterable[Part]) -> list[Source]:
    return [part.source for part in parts if part.source]


@lru_cache(maxsize=64)
def _design(use: str, source: Source | None, kind: Kind) -> Design:
    from .curriculum.network import Network
    from .interface import Backbone, Memory

    # Of each kind: its base, what its constructor takes before its settings, and what its methods take.
    base, leading, methods = {
        "memories": (Memory, ["shape"], [{"forward": "site, hidden, batch"}]),
        "backbones": (Backbone, ["shape"], [{"forward": "batch, read"}]),
        "networks": (
            Network,
            [],
            [{"initial_state": "trials"}, {"forward": "frame, state", "watch": "film, state"}],
        ),
    }[kind]
    if source is None:
        home = import_module(f".{kind}.{use}", __package__)
        (module,) = (each for each in _subclasses(home, base).values() if each.__module__ == home.__name__)
        return _described(module, None, leading)
    with source.imported() as home:
        name, offered = use.rpartition(":")[2], _subclasses(home, base)
        if name not in offered:
            has = f"It has {', '.join(offered)}." if offered else f"Write class {name}(api.{base.__name__})."
            raise GramgapError(f"{source.path} has no {name} that is an api.{base.__name__}. {has}")
        module = offered[name]
        for alternatives in methods:
            _check_method(module, base, alternatives, source)
        return _described(module, source, leading)


def _check_method(module: type[Any], base: type, alternatives: dict[str, str], source: Source) -> None:
    """It must define one of these methods, and each that it defines must take its arguments."""
    own = [name for name in alternatives if getattr(module, name) is not getattr(base, name)]
    for name in own or list(alternatives)[:1]:
        method, arguments = getattr(module, name), alternatives[name]
        if not own or not _accepts(method, 2 + arguments.count(",")):
            raise _fault(source, method, f"{module.__name__} needs a method {name}(self, {arguments}).")


def _subclasses(home: object, base: type) -> dict[str, type[Any]]:
    classes = inspect.getmembers(home, inspect.isclass)
    return {name: each for name, each in classes if issubclass(each, base) and each is not base}


def _accepts(function: Callable[..., Any], arguments: int) -> bool:
    try:
        inspect.signature(function).bind(*range(arguments))
    except TypeError:
        return False
    return True


def _described(module: type[Any], source: Source | None, leading: list[str]) -> Design:
    parameters = list(inspect.signature(module.__init__).parameters.values())[1:]
    if [each.name for each in parameters[: len(leading)]] != leading:
        cause = f"{module.__name__} needs a constructor __init__(self, shape, ...), with its settings last."
        raise _fault(source, module.__init__, cause)
    try:
        types = get_type_hints(module.__init__)
    except NameError as error:
        raise _fault(source, module.__init__, f"An annotation cannot be read: {error}.") from error
    parameters = parameters[len(leading) :]
    named = [each for each in parameters if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)]
    section: Any = types.get(named[0].name) if len(named) == 1 else None
    section = next((each for each in (section, *get_args(section)) if is_dataclass(each)), None)
    if section:
        defaults = {each.name: default_of(each) for each in fields(section) if each.init}
        types = get_type_hints(section)
    else:
        defaults = {each.name: REQUIRED if each.default is each.empty else each.default for each in named}
    if len({name.lower() for name in defaults}) < len(defaults):
        raise _fault(source, module.__init__, "Two settings differ only in case, which a config ignores.")
    types = {name: types.get(name, LIKE_DEFAULT.get(type(each), Any)) for name, each in defaults.items()}
    return Design(module, types, defaults, section)


def _fault(source: Source | None, function: Callable[..., Any], cause: str) -> GramgapError:
    """With the line where the function is defined, if it is the user's."""
    code = getattr(inspect.unwrap(function), "__code__", None)
    for file in source.files.values() if source else ():
        if code and code.co_filename == file.path:
            return GramgapError(at_line(file, code.co_firstlineno, cause))
    return GramgapError(f"{cause}\n  {source.path}" if source else cause)
