"""What the names of memories and their pathways stand for."""

import re
from collections.abc import Mapping
from typing import Any

MEMORIES = {
    "tables": "n-gram tables",
    "matrices": "fast-weight matrices",
    "engram": "Engram's gated n-gram rows",
    "product_keys": "a product-key memory",
    "deltanet": "a Gated DeltaNet",
}
MATRICES = {
    "D": "fast-weight matrices written with the change that each layer made",
    "C": "fast-weight matrices written with the likely next tokens",
}
ORDERS = {"uni": "1", "bi": "2", "tri": "3"}
TABLE = re.compile(r"(uni|bi|tri|\d+)gram")


def section_of(pathway: str, config: Mapping[str, Any]) -> str | None:
    """The section of a trained run's config that holds the pathway's memory."""
    name = pathway.partition(".")[0]
    section = "matrices" if name in MATRICES else "tables" if TABLE.fullmatch(name) else name
    return next((each for each in (name, section) if isinstance(config.get(each), Mapping)), None)


def describe_memory(section: str, config: Mapping[str, Any]) -> str:
    use = config[section].get("use", section)
    return MEMORIES.get(use, f"the memory {use.rpartition(':')[2]}")


def describe_pathway(pathway: str, config: Mapping[str, Any]) -> str | None:
    """None for a submodule of a model from elsewhere, whose name is the user's own."""
    name = pathway.partition(".")[0]
    section = section_of(pathway, config)
    if section is None or "+" in pathway:
        return None
    if section != name and (table := TABLE.fullmatch(name)):
        order = ORDERS.get(table[1], table[1])
        return "a table of rows chosen by the last " + ("token" if order == "1" else f"{order} tokens")
    return describe_memory(section, config) if section == name else MATRICES[name]
