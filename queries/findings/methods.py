"""How a run was made and measured, as a paragraph for a paper."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

from ...warehouse.configs import dotted
from ...warehouse.differences import all_differences
from ...warehouse.outdated import full_config
from ...warehouse.store import Artefact, package_version
from ..database import Database
from ..wording import RIVALS, as_text, listed
from .pathways import MEMORIES, describe_memory, section_of

MOST_STATED = 12
BACKBONES = {"gpt2": "GPT-2-style transformer", "modern": "transformer with rotary positions and RMSNorm"}
FROM_ELSEWHERE = {
    "recorded": "We recorded per-token losses from our own training loop",
    "imported": "We analysed per-token losses from another tool",
    "counts": "We scored an interpolated modified Kneser-Ney model of order 5",
}
LEAKS = {
    "left out": "Documents that copy a training document, or have over half of their tokens in runs of 32 or "
    "more that occur in one, are left out.",
    "kept": "Documents that are copied from the training text are kept.",
    "val is train text": "The validation blocks are resampled from the training text, and are not held out.",
}


def methods_of(database: Database, name: str) -> str:
    """The run and its control must be in view."""
    run = database.catalog.runs[name]
    made = _trained(database, name) if run["study"] == "frequency" else _from_elsewhere(database, run)
    sentences = [*made, *_varied(database), *_measured(database, name), *_compared(database, name)]
    return " ".join([*sentences, f"The analysis used gramgap {package_version()}."])


def _text(database: Database, run: Artefact) -> str:
    corpus = database.catalog.get("corpora", run["corpus_id"])
    return f"{corpus['tokens']['train']:,} training tokens, with a vocabulary of {corpus['vocab_size']:,}"


def _from_elsewhere(database: Database, run: Artefact) -> Iterator[str]:
    config = run["config"]
    if run["study"] == "score":
        opening = (
            f"We scored the model {config['model']} in float32, in windows of {config['length']:,} tokens"
        )
    else:
        opening = FROM_ELSEWHERE[run["study"]] + ("" if run["study"] == "counts" else _stated(config))
    yield f"{opening}. Counts refer to a corpus of {_text(database, run)}."


def _bracketed(settings: Mapping[str, Any]) -> str:
    given = [
        f"{key} = {as_text(value)}" for key, value in settings.items() if value is not None and key != "use"
    ]
    return f" ({', '.join(given)})" if given else ""


def _stated(config: Mapping[str, Any]) -> str:
    """A Trainer's has a hundred settings."""
    settings = dict(dotted(config))
    return _bracketed(settings) if len(settings) <= MOST_STATED else ""


def _switched_on(section: Mapping[str, Any]) -> str:
    """In a built-in section, zero or false is off. A rate of zero is no less a rate."""
    return _bracketed({key: value for key, value in section.items() if value or key == "lr"})


def _memories(run: Artefact) -> Iterator[str]:
    config = full_config(run)
    pathways = [pathway for group in run["retrains"] for pathway in group.split("+")]
    for section in dict.fromkeys(filter(None, (section_of(each, config) for each in pathways))):
        is_built_in = config[section].get("use", section) in MEMORIES
        settings = _switched_on(config[section]) if is_built_in else _bracketed(config[section])
        yield describe_memory(section, config) + settings


def _intervention(settings: Mapping[str, Any]) -> str:
    when = {key: value for key, value in settings.items() if key != "action" and value is not False}
    return settings["action"] + _bracketed(when)


def _trained(database: Database, name: str) -> Iterator[str]:
    run = database.catalog.runs[name]
    config = full_config(run)
    model, train = config["model"], config["train"]
    backbone = BACKBONES.get(model["backbone"]) or model["backbone"].rpartition(":")[2]
    backbone += _bracketed(config.get("backbone", {}))
    size = f", and {run['parameters']:,} parameters in all" if "parameters" in run.manifest else ""
    yield (
        f"We trained a {model['layers']}-layer "
        f"{backbone} of width {model['width']}, with {model['heads']} heads and a context of "
        f"{model['length']:,} tokens."
    )
    yield f"It has {listed(list(_memories(run))) or 'no memory'}{size}."
    steps, passes = database.frame(
        "select max(step), max(epoch) from stored_steps where run = ?", [name]
    ).row(0)
    is_blocks = config["data"]["layout"] == "blocks"
    blocks = f"shuffled n-gram blocks{_switched_on(config['blocks'])} from " if is_blocks else ""
    yield (
        f"It took {steps or 0:,} steps of {train['batch']:,} sequences, or {passes or 0:.3g} "
        f"{'pass' if passes == 1 else 'passes'} over {blocks}{_text(database, run)}."
    )
    yield f"The backbone was trained in {run['runtime']['precision']} with {listed(list(_optimiser(train)))}."
    if config["fork"]:
        yield f"It goes on from step {config['fork']['step']:,} of another run."
    if config["interventions"]:
        applied = [_intervention(each) for each in config["interventions"]]
        yield f"During training we applied {listed(applied)}."


def _optimiser(train: Mapping[str, Any]) -> Iterator[str]:
    if train["optimizer"] == "muon":
        yield f"Muon at a learning rate of {train['muon_lr']:g} for its matrices"
    yield f"AdamW at a learning rate of {train['lr']:g}"
    yield f"weight decay {train['weight_decay']:g}"
    if train["memory_rate"] != 1:
        yield f"the memory's rates multiplied by {train['memory_rate']:g}"
    if train["warmup"]:
        yield f"{train['warmup']:,} steps of warm-up"
    if train["decay"]:
        yield "a decay from step {:,} to {:,}".format(*train["decay"])
    if train["cooldown"]:
        yield f"a cool-down over the last {100 * train['cooldown']:g}% of the steps"
    if train["clip"]:
        yield f"gradients clipped at {train['clip']:g}"


def _measured(database: Database, name: str) -> Iterator[str]:
    catalog = database.catalog
    run = catalog.runs[name]
    probed = database.frame(
        "select split, count(*) from (from clean(stored_scores, stored_matches) where run = ? "
        "qualify step = max(step) over ()) group by split order by split",
        [name],
    )
    if probed.is_empty():
        return
    targets = [
        f"{count:,} {'training' if split == 'train' else 'validation'}" for split, count in probed.rows()
    ]
    yield (
        f"Losses are in nats, with weights frozen, on {listed(targets)} targets. A target's frequency r is "
        f"the exact training count of the {catalog.order(run)} tokens before it, and the gap is mean "
        "validation loss less mean training loss."
    )
    yield LEAKS.get(str(catalog.leaks(run)), "Validation text was not checked for copies of training text.")


def _control(run: Artefact, name: str, control: Artefact, confounds: list[str]) -> str:
    if run["study"] == control["study"] == "frequency" and not control["retrains"] and not confounds:
        return "The control has the same data, order and initial backbone, and no memory."
    differences = all_differences(run, control)
    return f"The control is the run {name}" + (
        f", which differs in {listed(differences)}." if differences else "."
    )


def _varied(database: Database) -> Iterator[str]:
    """Of a sweep."""
    values: dict[str, list[str]] = defaultdict(list)
    for record in database.catalog.records.values():
        for key, value in record.get("axes", {}).items():
            values[key].append(as_text(value))
    if axes := [
        f"{key} ({', '.join(dict.fromkeys(each))})" for key, each in values.items() if len(set(each)) > 1
    ]:
        yield f"That is the first point of a sweep over {listed(axes)}."


def _compared(database: Database, name: str) -> Iterator[str]:
    catalog, run = database.catalog, database.catalog.runs[name]
    over = "sequences" if catalog.has_sequences_as_units(run) else "documents"
    rows = database.frame("select rival, seeds from verdicts where run = ? and moment = 'last'", [name])
    if control := catalog.control(name):
        yield _control(run, *control, catalog.differences(name).confounds)
    if others := [RIVALS[rival] for rival in rows["rival"] if rival != "control"]:
        counts = " The counts are modified Kneser-Ney of order 5." if "counts" in rows["rival"] else ""
        yield f"We also compare with {listed(others)}.{counts}"
    paired = "Differences are paired on the same targets. " if control else ""
    yield f"{paired}Intervals are 95% bootstrap intervals over {over}, from 1,000 replicates."
    if (seeds := max(rows["seeds"], default=0)) > 1:
        yield f"A verdict's interval adds the spread over {seeds} training seeds, by Student's t."
    elif seeds:
        yield "There is one training seed, so they do not cover the noise between seeds."
