"""From a preset, a TOML file and `--set` pairs to typed settings."""

import tomllib
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import asdict, is_dataclass
from difflib import get_close_matches
from pathlib import Path
from typing import Any, TypeVar, get_args, get_type_hints

from pydantic import TypeAdapter, ValidationError

from ..kernels.errors import GramgapError
from ..models.curriculum.settings import CurriculumSettings
from ..models.inert import inert_settings
from ..models.settings import Settings
from ..warehouse.files import dotted
from .presets import CURRICULA, PRESETS

S = TypeVar("S")
Changes = dict[str, Any]  # by dotted key


def configure(
    preset: str | None = None, file: str | Path | None = None, changes: Mapping[str, Any] | None = None
) -> Settings:
    """The preset (`demo` unless named here or in the file), then the file, then `changes` by dotted key."""
    from_file = dict(dotted(read_toml(file))) if file else {}
    named_in_file = from_file.pop("preset", "demo")
    base = choose_preset(preset or named_in_file, PRESETS)
    settings = with_changes(base, from_file | dict(dotted(changes or {})))
    refuse_inert(base, [settings])
    return settings


def configure_curriculum(
    preset: str = "full", changes: Mapping[str, Any] | None = None
) -> CurriculumSettings:
    return with_changes(choose_preset(preset, CURRICULA), changes or {})


def choose_preset(name: str, presets: Mapping[str, Callable[[], S]]) -> S:
    if (name := str(name).lower()) not in presets:
        raise GramgapError(f"There is no preset {name!r}. Choose from {', '.join(presets)}.")
    return presets[name]()


def read_toml(path: str | Path) -> dict[str, Any]:
    try:
        return tomllib.loads(Path(path).read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise GramgapError(f"Cannot read {path}: {error.strerror}.") from error
    except ValueError as error:
        raise GramgapError(f"{path} is not valid TOML in UTF-8: {error}.") from error


def parse_pairs(pairs: Iterable[str] | None) -> Changes:
    """`KEY=VALUE` strings. A value is TOML, `none`, or else bare text."""
    changes = {}
    for pair in pairs or ():
        key, equals, value = (part.strip() for part in pair.partition("="))
        if not equals:
            raise GramgapError(f"--set takes KEY=VALUE, as in train.epochs=2, not {pair!r}.")
        try:
            changes[key] = tomllib.loads(f"value = {value}")["value"]
        except ValueError:
            changes[key] = value
    return changes


def with_changes(base: S, changes: Mapping[str, Any]) -> S:
    """A copy of any nested dataclass, checked and converted by its annotations."""
    known, values = list(known_keys(type(base))), asdict(base)  # type: ignore[call-overload]
    for key, value in changes.items():
        _check_key(key, known)
        if isinstance(value, list):
            value = [dict(dotted(item)) if isinstance(item, Mapping) else item for item in value]
            for inner in (inner for item in value if isinstance(item, dict) for inner in item):
                _check_key(f"{key}.{inner}", known)
        *sections, name = key.split(".")
        section = values
        for each in sections:
            if not isinstance(section[each] or {}, dict) or section[each] == ():
                raise GramgapError(
                    f"{each} is a list. Write [[{each}]] in TOML, or {each}=[{{...}}] with --set."
                )
            section[each] = section[each] or {}
            section = section[each]
        section[name] = None if value == "none" else value
    return restore(type(base), values)


def restore(kind: type[S], values: Mapping[str, Any]) -> S:
    try:
        return TypeAdapter(kind).validate_python(values)
    except ValidationError as error:
        first = error.errors()[0]
        key = ".".join(map(str, first["loc"]))
        given = "" if first["type"] == "missing" else f", not {first['input']!r}"
        raise GramgapError(f"{key}: {first['msg']}{given}.") from error


def known_keys(kind: type, prefix: str = "") -> Iterator[str]:
    for name, hint in get_type_hints(kind).items():
        yield prefix + name
        for inner in hint, *get_args(hint):
            if isinstance(inner, type) and is_dataclass(inner):
                yield from known_keys(inner, f"{prefix}{name}.")


def _check_key(key: str, known: list[str]) -> None:
    if key not in known:
        same_name = [each for each in known if each.endswith("." + key.rpartition(".")[2])]
        near = get_close_matches(key, known, 1, 0.85) or same_name or get_close_matches(key, known, 1, 0)
        raise GramgapError(f"There is no setting {key!r}. Did you mean {' or '.join(near)}?")


def refuse_inert(base: Settings, variants: list[Settings]) -> None:
    """Refuse a setting that was changed from `base`, but has no effect in any of the variants."""
    before = dict(dotted(asdict(base)))
    inert = [inert_settings(each) for each in variants]
    for settings, reasons in zip(variants, inert, strict=True):
        for key, value in dotted(asdict(settings)):
            if value != before.get(key) and all(key in each for each in inert):
                raise GramgapError(
                    f"{key} would have no effect, because {reasons[key]}. Remove it or change that."
                )
