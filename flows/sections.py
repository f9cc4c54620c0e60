"""A config's sections for memories and the backbone: from what was typed to a checked `Part`, and back."""

import json
import os
from collections.abc import Mapping
from dataclasses import replace
from difflib import get_close_matches
from functools import cache
from pathlib import Path
from typing import Any

from pydantic import PydanticUserError, TypeAdapter, ValidationError

from ..kernels.errors import GramgapError, require
from ..models.designs import REQUIRED, Kind, Part, built_in, sources_of
from ..models.settings import Settings
from ..models.sources import blaming

RESERVED = {"total", "embedding", "memories", "preset", "name", "grid", "arms", "seeds", "against", "search"}

_adapter = cache(TypeAdapter)


def with_sections(base: Settings, sections: Mapping[str, dict[str, Any]], core_keys: list[str]) -> Settings:
    """Each section holds its changes by key. Under "" is what was said of the section itself."""
    parts = {"backbone": base.model.backbone, **base.memories}
    for name, given in sections.items():
        changes = dict(given)
        kind = "backbones" if name == "backbone" else "memories"
        whole, use = changes.pop("", {}), changes.pop("use", None)
        if name not in parts and use is None and name not in built_in("memories"):
            raise _no_such_section(name, changes, parts, core_keys)
        require(
            whole == {},
            f"{name} is a section. Set its keys, or make it {{}} to add it, or none to leave it out.",
        )
        if use is not None or name not in parts:
            found = _found(name, use, kind)
            is_same_design = name in parts and parts[name].code == found.code
            parts[name] = replace(found, changes=parts[name].changes) if is_same_design else found
        parts[name] = changed_part(name, parts[name], nested(changes))
    settings = replace(base, model=replace(base.model, backbone=parts.pop("backbone")), memories=parts)
    for name, part in settings.active.items():
        for pathway in (part.settings.parts() or ()) if part.use == name else ():
            taken = pathway.partition(".")[0]
            require(
                taken not in parts, f"{taken} is another memory's pathway. Give the section another name."
            )
    return settings


def _found(name: str, use: Any, kind: Kind) -> Part:
    require(
        name.isidentifier() and name not in RESERVED,
        f"{name!r} cannot name a memory. Use letters, digits and _, and none of "
        f"{', '.join(sorted(RESERVED))}.",
    )
    require(isinstance(use, str | None), f"{name}.use must be text, such as my_memory.py:MyMemory.")
    return Part.find(anchored(name if use is None else use, Path()), kind)


def anchored(use: Any, folder: Path) -> Any:
    """A file's path made whole, so that the run finds it from anywhere."""
    where, _, name = str(use).rpartition(":")
    return f"{(folder / Path(where).expanduser()).resolve()}:{name}" if where.endswith(".py") else use


def nested(changes: Mapping[str, Any]) -> dict[str, Any]:
    tables: dict[str, Any] = {}
    for key, value in changes.items():
        first, _, rest = key.partition(".")
        require(
            not rest or isinstance(tables.get(first, {}), dict),
            f"{first} is set both whole and by its key {rest}.",
        )
        tables[first] = tables.get(first, {}) | nested({rest: value}) if rest else value
    return tables


def changed_part(name: str, part: Part, changes: Mapping[str, Any]) -> Part:
    """The design's annotations convert each value, and the design checks them together."""
    design, values = part.design, {}
    spelled = {key.lower(): key for key in design.defaults}
    for given, value in changes.items():
        if given not in design.defaults:
            check_key(f"{name}.{given}", [f"{name}.{key}" for key in (*spelled, "use")])
        key = given if given in design.defaults else spelled[given]
        default = design.defaults[key]
        value = None if value == "none" and not isinstance(default, str) else value
        is_default = _as_json(value) == _as_json(default)
        values[key] = default if is_default else converted(design.types[key], value, f"{name}.{key}")
        require(
            is_default or _as_json(values[key]) is not REQUIRED,
            f"{name}.{key} must be text, a number, or a list or table of them.",
        )
    part = part.changed(values)
    if missing := [key for key, value in part.values.items() if value is REQUIRED]:
        raise part.fault(
            design.module.__init__, f"{name}.{missing[0]} has no default, so the config must set it."
        )
    with blaming(sources_of([part])):
        _ = part.settings
    return part


def section_of(name: str, part: Part) -> dict[str, Any]:
    """Its settings, less any default that a config could not spell."""
    values = {key: _as_json(value) for key, value in part.values.items()}
    use = {} if part.use == name else {"use": part.use}
    return use | {key: value for key, value in values.items() if value is not REQUIRED}


def _as_json(value: Any) -> Any:
    try:
        return json.loads(json.dumps(value, default=os.fspath))
    except TypeError:
        return REQUIRED


def converted[S](kind: type[S], value: Any, key: str = "") -> S:
    try:
        return _adapter(kind).validate_python(value)
    except PydanticUserError as error:
        raise GramgapError(f"{key} is a {kind}, which a config cannot spell.") from error
    except ValidationError as error:
        first = error.errors()[0]
        given = "" if first["type"] == "missing" else f", not {first['input']!r}"
        raise GramgapError(f"{key or '.'.join(map(str, first['loc']))}: {first['msg']}{given}.") from error


def check_key(key: str, known: list[str]) -> None:
    if key not in known:
        raise GramgapError(_no_such_key(key, known))


def _no_such_key(key: str, known: list[str]) -> str:
    same_name = [each for each in known if each.endswith("." + key.rpartition(".")[2])]
    near = get_close_matches(key, known, 1, 0.85) or same_name or get_close_matches(key, known, 1, 0)
    return f"There is no setting {key!r}. Did you mean {' or '.join(near)}?"


def _no_such_section(
    name: str, changes: Mapping[str, Any], parts: Mapping[str, Part], core_keys: list[str]
) -> GramgapError:
    known = [f"{section}.{key}" for section, part in parts.items() for key in part.design.defaults]
    key = ".".join([name, *list(changes)[:1]])
    return GramgapError(
        f"{_no_such_key(key, core_keys + known + built_in('memories'))} The built-in memories are "
        f'{", ".join(built_in("memories"))}. One of your own needs use = "file.py:Class" in its section.'
    )
