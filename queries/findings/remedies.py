"""What a user can do to settle a run's verdict."""

import shlex

from ...warehouse.catalog import Catalog
from ...warehouse.relations import BUDGETS, MOST_SEEDS, rivals_named


def reanalysis(name: str) -> str:
    return f"Once it is finished: gramgap reanalyze {shlex.quote(name)}"


def more_seeds(catalog: Catalog, name: str, seeds: int) -> str:
    """A command, where there is one, stands on its own line."""
    record, quoted = catalog.records[name], shlex.quote(name)
    rivals = rivals_named(record)
    run = catalog.runs[name]
    control = catalog.warehouse.named("runs", rivals["control"])
    if "axes" in record:
        return f"To settle it, give its sweep {seeds} seeds."
    if run["study"] != "frequency" or control["study"] != "frequency":
        return f"To settle it, bring {seeds} seeds of it and of its control, with `seed` in each config."
    options = [f"--seeds {min(seeds, MOST_SEEDS)}"]
    if budgets := [kind for kind in BUDGETS if kind in rivals]:
        options.append(f"--against {','.join(budgets)}")
    is_own = not control["retrains"] and control["variant"] in run["retrains"].values()
    if not (is_own and rivals["control"] == f"{name}-control"):
        options.append(f"--control {shlex.quote(rivals['control'])}")
    return f"To settle it:\ngramgap run --again {quoted} --name {quoted} {' '.join(options)}"
