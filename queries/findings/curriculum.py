"""A curriculum run in words. It claims only what passed."""

from collections.abc import Mapping, Sequence

import polars as pl

from ...warehouse.outdated import curriculum_config
from ...warehouse.store import Artefact
from ..database import Database
from ..wording import listed, signed
from .networks import Seeded, network_name, networks_of, side_by_side
from .run import Finding

# What it takes every criterion of these stages to show.
ABILITIES = {
    "read the screen": [1],
    "hold what a cleared screen showed": [2, 3],
    "compute with what it holds": [4],
    "calculate at lengths that it never saw": [5],
}
OPTIMIZERS = {"soap": "SOAP", "adamw": "AdamW", "muon": "Muon"}
RELIANCE = {"relied on": "so it relies on its state", "harmful": "so its state does it harm"}


def curriculum_finding(database: Database, runs: Sequence[str], labels: Mapping[str, str]) -> Finding:
    sentences = []
    remarks = ["A pass verifies a mechanism on a pixel screen. It gives no language ability."]
    networks = networks_of(database, runs)
    for network in networks:
        run = network.run
        stored, name = database.catalog.runs[run], labels.get(run, run)
        if network.seeds:
            sentences.append(_what_passed(name, network))
        query = "select delta, delta_low, delta_high, verdict from audits where run = ?"
        for *interval, verdict in database.frame(query, [run]).iter_rows():
            sentences.append(_reliance(name, stored, signed(*interval, unit=" nats"), verdict))
        if stored["config"]["network"] == "stack":
            remarks.append(
                f"{name}'s network is given a stack and a layout in columns, and learns what goes in them. "
                "Whatever it passes owes much to that structure."
            )
    return Finding(sentences, remarks, table=side_by_side(networks, labels) if networks[1:] else None)


def _what_passed(name: str, network: Seeded) -> str:
    """A criterion is passed only if every seed passes it."""
    criteria, seeds = network.criteria, network.seeds
    failed = criteria.filter(~pl.col("passed"))
    on_seeds = f"on each of {seeds} seeds" if seeds > 1 else "on one seed"
    sentences = [f"{name} passes {len(criteria) - len(failed)} of {len(criteria)} criteria, {on_seeds}."]
    failures = [
        f"stage {stage}, {criterion}, at {spread(worst, best)}"
        for stage, criterion, worst, best in failed["stage", "criterion", "worst", "best"].iter_rows()
    ]
    if network.failed:
        sentences.append(f"Training failed for {listed(network.failed)}, so that is not true of every seed.")
    if failures:
        sentences.append(f"It fails {'; '.join(failures)}.")
    unshown = [ability for ability, needed in ABILITIES.items() if failed["stage"].is_in(needed).any()]
    if shown := [ability for ability in ABILITIES if ability not in unshown]:
        sentences.append(f"Its passes show that it can {listed(shown)}.")
    if unshown:
        sentences.append(f"It is not shown to {listed(unshown, 'or')}, to the standard of those stages.")
    return " ".join(sentences)


def spread(worst: float, best: float) -> str:
    """Of an accuracy over seeds."""
    return " to ".join(dict.fromkeys([f"{worst:.1%}", f"{best:.1%}"]))


def _reliance(name: str, run: Artefact, change: str, verdict: str) -> str:
    """The audit is stored under the last step, but it is of the network that was chosen."""
    network = f"{name}'s network" + (
        f" of step {run['chosen_step']:,}" if "chosen_step" in run.manifest else ""
    )
    reading = RELIANCE.get(verdict, "which does not show that it relies on its state")
    return f"With the state of {network} set to zero in silence, its loss changes by {change}, {reading}."


def curriculum_methods(run: Artefact, seeds: Sequence[int]) -> str:
    config = curriculum_config(run)
    seeded = f"{'seeds' if len(seeds) > 1 else 'seed'} {listed([str(seed) for seed in sorted(seeds)])}"
    size = f" of {run['parameters']:,} parameters" if "parameters" in run.manifest else ""
    steps = listed([f"{each:,}" for each in config["stage_steps"]])
    return (
        f"We trained the stateful network “{network_name(config['network'])}”{size} on five stages of "
        f"arithmetic on a pixel screen, for {steps} steps of {config['batch_size']} trials, with "
        f"{OPTIMIZERS[config['optimizer']]} at a learning rate of {config['learning_rate']:g} and with "
        f"{seeded}. A problem appears one character a tick, the screen is cleared, and the network writes "
        "its answer one character a tick. The network is "
        f"chosen on {config['dev_trials']:,} development trials for each criterion, and scored once on "
        f"{config['test_trials']:,} held-out trials for each: whole answers, free-running, with 95% Wilson "
        f"intervals. Pass marks were fixed before any training. We used gramgap {run['version']}."
    )
