"""Write the manual's tables of settings from the code: `make docs`.

A page asks for a table with `<!-- table: NAME -->`, and all up to the next `<!-- end -->` is replaced.
"""

import ast
import inspect
import re
from dataclasses import asdict
from itertools import pairwise
from pathlib import Path

from gramgap.flows import curriculum_config
from gramgap.flows.config import as_config
from gramgap.flows.presets import CURRICULA, PRESETS
from gramgap.models.designs import Part
from gramgap.models.rows import RowSettings
from gramgap.queries.wording import as_text
from gramgap.warehouse.configs import dotted

MARKED = re.compile(r"(<!-- table: (.+?) -->\n).*?(<!-- end -->)", re.DOTALL)


def meanings(section):
    """The text under each field that the class itself declares."""
    (declaration,) = ast.parse(inspect.getsource(section)).body
    return {
        field.target.id: " ".join(following.value.value.split())
        for field, following in pairwise(declaration.body)
        if isinstance(field, ast.AnnAssign) and isinstance(following, ast.Expr)
    }


def table(header, rows):
    lines = [header, ["---"] * len(header), *rows]
    return "".join(f"| {' | '.join(cells)} |\n" for cells in lines)


def code(value):
    return f"`{as_text(value)}`"


def keys_of(section, prefix, values, heading):
    rows = [[f"`{prefix}{key}`", code(values[key]), meaning] for key, meaning in meanings(section).items()]
    return table(["key", heading, "meaning"], rows)


def of_demo(name):
    """One section of a run's settings, or with `run` those that are in none."""
    demo = PRESETS["demo"]()
    if name == "run":
        return keys_of(type(demo), "", as_config(demo), "in `demo`")
    return keys_of(type(getattr(demo, name)), f"{name}.", as_config(demo)[name], "in `demo`")


def of_design(kind, name):
    design = Part(name, kind=kind).design
    return keys_of(
        design.section, "network." if kind == "networks" else f"{name}.", design.defaults, "default"
    )


def of_rows():
    return keys_of(RowSettings, "", asdict(RowSettings()), "default")


def of_curriculum():
    full = CURRICULA["full"]()
    return keys_of(type(full), "", curriculum_config.as_config(full), "in `full`")


def of_presets():
    """Their memories, and each key in which one of them differs from `demo`."""
    names = ["demo", *(name for name in PRESETS if name != "demo")]
    demo, *others = (dict(dotted(as_config(PRESETS[name]()))) for name in names)
    rows = [["its memory", *(", ".join(PRESETS[name]().active) or "none" for name in names)]]
    for key, usual in demo.items():
        cells = [code(other[key]) if other.get(key, usual) != usual else "" for other in others]
        if any(cells):
            rows.append([f"`{key}`", code(usual), *cells])
    return table(["key", *(f"`{name}`" for name in names)], rows)


TABLES = {
    "demo": of_demo,
    "design": of_design,
    "rows": of_rows,
    "curriculum": of_curriculum,
    "presets": of_presets,
}


def with_current_tables(page):
    def filled(found):
        kind, *arguments = found[2].split()
        return f"{found[1]}\n{TABLES[kind](*arguments)}\n{found[3]}"

    return MARKED.sub(filled, page)


if __name__ == "__main__":
    for path in Path(__file__).parent.glob("*.md"):
        path.write_text(with_current_tables(path.read_text(encoding="utf-8")), encoding="utf-8")
