"""Why a name that is taken cannot stand for a planned run."""

import shlex
from dataclasses import asdict

from ...kernels.errors import GramgapError
from ...models import identity
from ...warehouse.files import differing
from ...warehouse.outdated import has_old_probe, old_probe_notice
from ...warehouse.store import Artefact
from .plan import Plan, deciding


def check_name_fits(plan: Plan, name: str) -> None:
    warehouse = plan.warehouse
    try:
        warehouse.check_free("runs", name, plan.id)
    except GramgapError:
        taken = warehouse.record("runs", name)["id"]
        if warehouse.has("runs", taken) and (run := warehouse.get("runs", taken))["study"] == "frequency":
            raise GramgapError(_why_not(plan, name, run)) from None
        raise


def _why_not(plan: Plan, name: str, run: Artefact) -> str:
    if has_old_probe(run):
        return f"{old_probe_notice(name, run)}\nOr repeat this command with another --name."
    theirs = Plan.stored(plan.warehouse, name)
    causes = differing(asdict(deciding(plan.resolved)), asdict(deciding(theirs.resolved)))
    if theirs.corpus.id != plan.corpus.id:
        causes.append("its corpus or token budget")
    if run["code"] != identity.LANGUAGE_MODEL.key:
        causes.append("the model's code")
    return (
        f"The run {name!r} was made from other inputs or settings: it differs in {', '.join(causes)}. "
        f"Choose another name, or remove it with `gramgap rm {shlex.quote(name)}`."
    )
