"""A run's key holds what decides its result, and nothing else."""

import json
import os
import shutil
import subprocess
import sys
from dataclasses import dataclass, replace
from pathlib import Path

import pytest
from support import ROOT, plan_of, small

from gramgap.flows import api, curriculum_config
from gramgap.flows.config import as_config, with_changes
from gramgap.models import identity, runtime
from gramgap.models.changes import changes
from gramgap.models.curriculum.settings import CurriculumSettings
from gramgap.models.designs import built_in
from gramgap.warehouse.configs import dotted

PINS = json.loads(Path(__file__).with_name("pinned_losses.json").read_text())
MOVED = (
    "Seeded losses have moved, so stored runs are no longer what this code would train. "
    "If that is meant, raise the version in models/identity.py and pin the new losses: "
)
MATRICES = {"matrices.d": True, "matrices.c": True, "model.layers": 2}
CASES = {
    "tables": {"probe.trace": True},
    "no memory": {"tables.orders": [], "tables.rows": 1 << 14},
    "schedule": {"train.warmup": 4, "train.decay": [6, 14], "train.clip": 0.2, "train.accumulation": 2},
    "values": {"tables.injection": "values", "tables.optimizer": "adamw", "tables.hashes": 2},
    "exact": {"tables.addressing": "exact", "tables.rows": 1 << 14, "tables.injection": "after_attention"},
    "interventions": {"tables.min_r": 2, "interventions": [{"action": "reseed_hash", "step": 5}]},
    "blocks": {"data.layout": "blocks", "blocks.count": 1500, "tables.optimizer": "sgd"},
    "matrices": MATRICES,
    "matrix variants": MATRICES
    | {f"matrices.{key}": True for key in ("gate", "qk_norm", "value_projection")},
}


def seeded_losses(case):
    api.train(small(**CASES[case], train__precision="float32"), "a")
    return api.sql("select train_loss, val_loss from gap_overall order by step").to_numpy().ravel().tolist()


@pytest.mark.parametrize("case", CASES)
def test_seeded_losses_are_those_of_the_declared_version(store, case):
    found, pinned = seeded_losses(case), PINS[f"language model {identity.LANGUAGE_MODEL.version}"]
    assert found == pytest.approx(pinned.get(case), abs=2e-5), f"{MOVED}{json.dumps({case: found})}"


@pytest.mark.parametrize("network", built_in("networks"))
def test_the_curriculum_s_losses_are_those_of_its_declared_version(store, network):
    brief = {"network": network, "stage_steps": [1] * 5, "batch_size": 8, "dev_trials": 1, "test_trials": 1}
    api.train_curriculum(api.configure_curriculum("tiny", brief), "a")
    found = api.sql("select train_loss from steps")["train_loss"].to_list()
    pinned = PINS[f"curriculum {identity.CURRICULUM.version}"].get(network)
    assert found == pytest.approx(pinned, rel=0.02), f"{MOVED}{json.dumps({network: found})}"


def every_memory():
    return with_changes(api.Settings(), {name: {} for name in built_in("memories")})


def test_no_default_has_changed_its_meaning():
    """A setting at its default is not in the key, so another default needs another version."""
    for name, settings in (
        ("settings", as_config(every_memory())),
        ("curriculum settings", curriculum_config.as_config(CurriculumSettings())),
    ):
        assert PINS[name].items() <= dict(dotted(json.loads(json.dumps(settings)))).items()


@pytest.mark.parametrize("name", ["LANGUAGE_MODEL", "CURRICULUM"])
def test_the_code_is_the_declared_one(name):
    code = getattr(identity, name)
    assert code.found == code.released, (
        f"The code has changed. Once the pinned losses pass, write {code.found!r} as the released digest of "
        f"{name} in models/identity.py. Until then, its runs are keyed as edited."
    )


def test_an_edit_to_the_model_makes_a_new_run_and_a_comment_does_not(store, tmp_path):
    for folder in "flows", "kernels", "models", "queries", "warehouse":
        shutil.copytree(ROOT / folder, tmp_path / "site/gramgap" / folder)
    source = tmp_path / "site/gramgap/models/backbones/gpt2.py"

    def train(name):
        program = f"import support; from gramgap.flows import api; api.train(support.small(), {name!r})"
        env = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
        subprocess.run([sys.executable, "-c", program], cwd=ROOT / "tests", env=env, check=True)
        return api.sql(
            "select id, val_loss from runs join steps using (run) where step = 14", runs=[name]
        ).row(0)

    api.train(small(), "released")
    source.write_text("# A remark.\n" + source.read_text().replace("A nanoGPT", "A GPT"))
    commented = train("commented")
    source.write_text(source.read_text().replace("F.gelu", "F.relu"))
    edited = train("edited")
    assert commented[0] == store.named("runs", "released").id != edited[0] and commented[1] != edited[1]
    with pytest.raises(api.GramgapError, match="differs in the model's code"):
        api.train(small(), "edited")
    with pytest.raises(api.GramgapError, match="code has changed since edited was trained"):
        api.audit("edited")


def test_a_new_setting_at_its_default_changes_no_key():
    @dataclass(frozen=True)
    class Later(api.Tables):
        added: int = 0

    assert changes(Later(rows=5)) == changes(api.Tables(rows=5)) == {"rows": 5}
    assert changes(Later(added=1)) == {"added": 1}


def test_a_control_has_its_run_s_precision_on_any_machine(store, monkeypatch):
    def machine(has_bfloat16):
        monkeypatch.setattr(runtime, "_has_bfloat16", lambda device: has_bfloat16)

    machine(False)
    api.train(small().without_memory(), "float32-control")
    assert plan_of(store, small()).id == plan_of(store, small(train__precision="float32")).id
    machine(True)
    api.train(small(), "a")
    machine(False)
    api.train_with_control(small(), "a")
    precisions = dict(api.sql("select run, runtime.precision::text from runs").rows())
    assert precisions["a"] == precisions["a-control"] != precisions["float32-control"]
    with pytest.raises(api.GramgapError, match=r"differs in train\.precision"):
        api.train_with_control(small(train__precision="bfloat16"), "b", "float32-control")
    api.train(small(train__precision="bfloat16"), "c", control="float32-control")
    assert api.sql("select distinct confounds from versus_control", runs=["c"]).rows() == [(["precision"],)]


def test_clipping_caps_the_backbone_s_gradient(store):
    import torch

    from gramgap.models.model import LanguageModel
    from gramgap.models.runtime import Runtime
    from gramgap.models.trainer import Trainer

    norms = []
    for clip in None, 0.01:
        plan = plan_of(store, small(train__clip=clip))
        trainer = Trainer(
            LanguageModel(plan.settings, 32), plan.data.dataset, Runtime.choose(plan.settings.train)
        )
        next(trainer.events())
        norms.append(float(torch.nn.utils.get_total_norm([each.grad for each in trainer.optimizers.dense])))
    assert norms[0] > 0.1 and norms[1] == pytest.approx(0.01, rel=1e-3)
    full = api.configure("full").train
    assert full == replace(full, warmup=700, decay=(700, 2000), clip=1.0)
