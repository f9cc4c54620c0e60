"""From a preset, a TOML file and `--set` pairs to typed settings."""

import json
import tomllib
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import asdict, fields, is_dataclass, replace
from pathlib import Path
from typing import Any, get_args, get_type_hints

from ..kernels.errors import GramgapError
from ..models.designs import Kind, Part, built_in
from ..models.inert import inert_settings
from ..models.settings import Settings
from ..warehouse.configs import dotted
from .presets import PRESETS
from .sections import anchored, changed_part, check_key, converted, section_of, with_sections

Changes = dict[str, Any]  # by dotted key
Find = Callable[[str, str, Kind], Part]  # from a section's name and its `use`

CORE = {each.name for each in fields(Settings)} - {"memories"}  # every other section is a part's


def configure(
    preset: str | None = None, file: str | Path | None = None, changes: Mapping[str, Any] | None = None
) -> Settings:
    """The preset (`demo` unless named here or in the file), then the file, then `changes` by dotted key."""
    from_file = beside(file, read_toml(file)) if file else {}
    named_in_file = from_file.pop("preset", "demo")
    base = choose_preset(preset or named_in_file, PRESETS)
    settings = with_changes(base, from_file, changes or {})
    refuse_inert(base, [settings])
    return settings


def beside(file: str | Path, table: Mapping[str, Any]) -> Changes:
    """By dotted key, with the code that it names found from the file's own folder."""
    folder, names_code = Path(file).parent, ("model.backbone", "network")
    return {
        key: anchored(value, folder) if key in names_code or key.endswith(".use") else value
        for key, value in dotted(table)
    }


def choose_preset[S](name: str, presets: Mapping[str, Callable[[], S]]) -> S:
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
            raise GramgapError(f"Write KEY=VALUE, as in --set train.epochs=2, not {pair!r}.")
        try:
            changes[key] = tomllib.loads(f"value = {value}")["value"]
        except ValueError:
            changes[key] = value
    return changes


def with_changes(base: Settings, *layers: Mapping[str, Any]) -> Settings:
    """Later changes go over earlier ones. A memory that is set to none starts afresh if it is named again."""
    core, of_parts, memories = {}, defaultdict(dict), dict(base.memories)
    for key, value in (each for layer in layers for each in dotted(layer)):
        section, _, inner = ("backbone.use" if key == "model.backbone" else key).partition(".")
        if section in CORE:
            core[key] = value
        elif (
            not inner
            and value in ("none", None)
            and section in {*memories, *of_parts, *built_in("memories")} - {"backbone"}
        ):
            of_parts.pop(section, None)
            memories.pop(section, None)
        else:
            of_parts[section][inner] = value
    return with_sections(
        with_fields(replace(base, memories=memories), core), of_parts, list(known_keys(Settings))
    )


def with_fields[S](base: S, changes: Mapping[str, Any]) -> S:
    """A copy of any nested dataclass, checked and converted by its annotations."""
    known, values = list(known_keys(type(base))), _unpacked(base)
    for key, value in changes.items():
        check_key(key, known)
        if value == {}:  # a section's heading, with nothing under it
            continue
        if isinstance(value, list):
            value = [dict(dotted(item)) if isinstance(item, Mapping) else item for item in value]
            for inner in (inner for item in value if isinstance(item, dict) for inner in item):
                check_key(f"{key}.{inner}", known)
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
    return converted(type(base), values)


def _unpacked(value: Any) -> Any:
    if is_dataclass(value) and not isinstance(value, Part):
        return {each.name: _unpacked(getattr(value, each.name)) for each in fields(value)}
    return value


def known_keys(kind: type, prefix: str = "") -> Iterator[str]:
    """Less those of the parts."""
    for name, hint in get_type_hints(kind).items():
        if name != "memories":
            yield prefix + name
            for inner in hint, *get_args(hint):
                if isinstance(inner, type) and is_dataclass(inner) and inner is not Part:
                    yield from known_keys(inner, f"{prefix}{name}.")


def as_config(settings: Settings) -> dict[str, Any]:
    """Every setting, laid out as in a config file."""
    backbone = section_of("backbone", settings.model.backbone)
    config = asdict(
        replace(settings, memories={}, model=replace(settings.model, backbone=backbone.pop("use")))
    )
    sections = {name: section_of(name, part) for name, part in settings.memories.items()}
    del config["memories"]
    return json.loads(json.dumps(config)) | sections | ({"backbone": backbone} if backbone else {})


def from_config(config: Mapping[str, Any], find: Find) -> Settings:
    settings, parts = without_parts(config), {}
    sections = {name: config[name] for name in config if name not in CORE}
    sections["backbone"] = sections.get("backbone", {}) | {"use": config["model"].get("backbone", "gpt2")}
    for name, section in sections.items():
        part = find(name, section.get("use", name), "backbones" if name == "backbone" else "memories")
        parts[name] = changed_part(name, part, {key: section[key] for key in section if key != "use"})
    return replace(settings, model=replace(settings.model, backbone=parts.pop("backbone")), memories=parts)


def without_parts(config: Mapping[str, Any]) -> Settings:
    """It loads neither torch nor anybody's code."""
    model = {key: value for key, value in config["model"].items() if key != "backbone"}
    return converted(Settings, {name: config[name] for name in CORE} | {"model": model, "memories": {}})


def refuse_inert(base: Settings, variants: list[Settings]) -> None:
    """Refuse a setting that was changed from `base`, but has no effect in any of the variants."""
    inert = [inert_settings(each) for each in variants]
    for settings, reasons in zip(variants, inert, strict=True):
        at_defaults = {name: replace(part, changes={}) for name, part in settings.memories.items()}
        before = dict(dotted(as_config(replace(base, memories={**at_defaults, **base.memories}))))
        values = dict(dotted(as_config(settings)))
        for key in reasons:
            if values.get(key) != before.get(key, values.get(key)) and all(key in each for each in inert):
                raise GramgapError(
                    f"{key} would have no effect, because {reasons[key]}. Remove it or change that."
                )
