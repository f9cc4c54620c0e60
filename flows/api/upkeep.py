"""Check the warehouse, and remove things from it."""

from collections.abc import Callable
from typing import Literal

from ...warehouse.removal import Removal, plan_removal
from ...warehouse.store import NOUNS, NamedKind, Warehouse, WarehouseLike
from ...warehouse.verification import Problem, find_problems

KIND_OF_NOUN: dict[str, NamedKind] = {noun: kind for kind, noun in NOUNS.items()}


def verify(*, warehouse: WarehouseLike = None) -> list[Problem]:
    """Every missing, truncated or altered file, with its remedy."""
    return find_problems(Warehouse(warehouse))


def remove(
    *names: str,
    only: Literal["run", "corpus"] | None = None,
    confirm: Callable[[Removal], bool] = lambda removal: True,
    warehouse: WarehouseLike = None,
) -> bool:
    """Remove runs and corpora that no other run depends on, if `confirm` agrees. Says whether it did."""
    warehouse = Warehouse(warehouse)
    kind = None if only is None else KIND_OF_NOUN[only]
    if not confirm(plan_removal(warehouse, names, kind)):
        return False
    plan_removal(warehouse, names, kind).carry_out()  # a run may have started while the user thought
    return True
