"""Why a name that is taken cannot stand for a planned run."""

import shlex
from dataclasses import asdict

from ...kernels.errors import GramgapError
from ...models import identity
from ...warehouse.files import differing
from ...warehouse.outdated import has_old_probe, old_probe_notice
from .plan import Plan, deciding


def check_name_fits(plan: Plan, name: str) -> None:
    warehouse = plan.warehouse
    taken = warehouse.record("runs", name)["id"] if warehouse.has_name("runs", name) else plan.id
    if taken == plan.id:
        return
    if warehouse.has("runs", taken) and (run := warehouse.get("runs", taken))["study"] == "frequency":
        if has_old_probe(run):
            raise GramgapError(f"{old_probe_notice(name, run)}. Or repeat this command with another --name.")
        theirs = Plan.stored(warehouse, name)
        causes = differing(asdict(deciding(plan.resolved)), asdict(deciding(theirs.resolved)))
        if theirs.corpus.id != plan.corpus.id:
            causes.append("its corpus or token budget")
        if run["code"] != identity.LANGUAGE_MODEL.key:
            causes.append("the model's code")
        raise GramgapError(
            f"The run {name!r} was made from other inputs or settings: it differs in {', '.join(causes)}. "
            f"Choose another name, or remove it with `gramgap rm {shlex.quote(name)}`."
        )
    warehouse.check_free("runs", name, plan.id)
