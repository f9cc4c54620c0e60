"""Damaged files, full disks, removal and colleagues."""

import json
import os
import resource
import shutil
import subprocess
import sys

import pytest
from support import ROOT, gramgap, rows_of, small

from gramgap.flows import api

TRAIN = (
    "import support; from gramgap.flows import api; api.train(support.small(seed=1, tables__rows=1 "
    "<< 16), 'b')"
)
DAMAGE = {
    "is truncated": lambda path: path.write_bytes(path.read_bytes()[:-9]),
    "has been altered": lambda path: path.write_bytes(path.read_bytes()[::-1]),
    "is missing": lambda path: path.unlink(),
}


def test_verify_names_any_damaged_file(store):
    api.train(small(), "a")
    api.audit("a", ["bigram"])
    files = [
        artefact.folder / name
        for kind in ("corpora", "counts", "samples", "frequencies", "runs", "audits")
        for artefact in store.all(kind)[:1]
        for name in artefact["files"]
    ]
    for path in files:
        whole = path.read_bytes()
        for fault, damage in DAMAGE.items():
            damage(path)
            (problem,) = api.verify()
            assert problem.path == path and problem.fault.startswith(fault) and "repeat" in problem.remedy
            if path.name.startswith(("scores-", "targets", "frequencies")):
                with pytest.raises(api.GramgapError, match=path.name):
                    api.sql("from losses")
            path.write_bytes(whole)
    manifest = store.named("runs", "a").folder / "manifest.json"
    manifest.write_text(manifest.read_text().replace('"seed": 0', '"seed": 1'))
    assert (
        "manifest.json has been altered"
        in subprocess.run(
            [sys.executable, "-c", "from gramgap.flows.cli.main import main; main()", "verify"],
            capture_output=True,
            text=True,
        ).stdout
    )


@pytest.mark.parametrize("kind", ["counts", "samples", "frequencies", "runs"])
def test_the_remedy_works(store, kind):
    api.train(small(), "a")
    before = rows_of("a")
    for artefact in store.all(kind):
        shutil.rmtree(artefact.folder)
    assert bool(api.verify()) == (kind != "counts")  # counts are made again whenever they are needed
    api.train(small(), "a")
    assert api.verify() == [] and rows_of("a") == before


def test_rm_refuses_what_a_run_needs_and_takes_what_only_it_needed(store):
    api.train_with_control(small(data__tokens=5000), "a")
    api.train(small(data__tokens=5000), "alias")
    api.audit("a")
    for name in "small", "small@5000", "a-control":
        with pytest.raises(api.GramgapError, match=r"The run a\S* depends"):
            api.remove(name)
    before = rows_of("alias")
    api.remove("a", "a-control")
    assert rows_of("alias") == before and api.verify() == []
    api.remove("alias")
    assert not any(store.ids(kind) for kind in ("runs", "audits", "samples", "frequencies"))
    api.remove("small")
    assert not store.ids("corpora") and not store.ids("counts") and not store.names("corpora")


def test_a_run_that_diverges_is_failed_and_never_averaged_in(store):
    api.train(small(), "a")
    with pytest.raises(api.GramgapError, match="no longer a number"):
        api.train(small(train__lr=1e6, train__epochs=20, probe__per_epoch=7), "b")
    assert api.runs()["state"].to_list() == ["finished", "failed"]
    assert set(api.sql("from losses")["run"]) == {"a"} and "b failed" in api.report("a", "b").read_text()


def test_a_full_disk_fails_the_run_and_spares_the_rest(store):
    api.train(small(), "a")
    before = rows_of("a")

    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, 1 << 20))

    done = subprocess.run(
        [sys.executable, "-c", TRAIN], cwd=ROOT / "tests", preexec_fn=limit, capture_output=True, text=True
    )
    assert "OSError: [Errno 27] Could not write" in done.stderr
    assert (
        api.runs()["state"].to_list() == ["finished", "failed"]
        and rows_of("a") == before
        and api.verify() == []
    )
    api.train(small(seed=1, tables__rows=1 << 16), "b")
    assert set(api.runs()["state"]) == {"finished"}


def test_a_read_only_warehouse_answers_questions_and_refuses_work(store, tmp_path):
    api.train(small(), "a")
    subprocess.run(["chmod", "-R", "a-w", store.root], check=True)
    humble = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []
    try:
        assert gramgap("report", "a", "--out", tmp_path / "a.html", prefix=humble)
        assert "Permission denied" in gramgap("count", "small", "--order", 7, fails=True, prefix=humble)
    finally:
        subprocess.run(["chmod", "-R", "u+w", store.root], check=True)


def test_a_colleague_reads_checkpoints_and_sees_a_live_run_as_running(store):
    api.train(small(), "a")
    modes = {path.stat().st_mode for path in store.named("runs", "a").folder.iterdir()}
    assert len(modes) == 1
    humble = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []
    with api.Recorder("live", "small"):
        subprocess.run(["chmod", "-R", "a-w", store.root], check=True)
        try:
            listed = json.loads(gramgap("runs", "--format", "json", prefix=humble))
        finally:
            subprocess.run(["chmod", "-R", "u+w", store.root], check=True)
    assert [run["state"] for run in listed] == ["finished", "running"]


@pytest.mark.parametrize("text", ["{}", "[]", "", '{"files": {}, "needs": []}'])
@pytest.mark.parametrize("file", ["manifest", "name"])
def test_one_damaged_run_stops_no_listing_and_no_query_of_another(store, file, text):
    api.train_with_control(small(train__epochs=1), "a")
    api.train(small(train__epochs=1, seed=1), "b")
    (store.root / "names/runs/._a.json").write_bytes(b"\0\5\26\7")
    (store.root / "runs/abc.txt").touch()
    paths = {
        "manifest": store.named("runs", "b").folder / "manifest.json",
        "name": store.root / "names/runs/b.json",
    }
    paths[file].write_text(text)
    listed = api.runs()
    assert (
        listed["state"].to_list() == [*["finished"] * 3, "damaged"] and str(paths[file]) in listed["error"][3]
    )
    assert len(api.sql("from outcomes", runs=["a"])) == len(api.sql("from benefits", runs=["a"])) == 1
    with pytest.raises(api.GramgapError, match="missing or damaged"):
        api.sql("from losses")
    assert [problem.path for problem in api.verify()] == [paths[file]]
