"""Flows against real Prefect servers and a real Dask cluster, all on loopback."""

import json
import os
import re
import signal
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from urllib.request import Request, urlopen

import numpy as np
import psutil
import pytest
from support import GRAMGAP, SOURCE, gramgap, rows_of, small, small_toml, wait_for

from gramgap.flows import api


@contextmanager
def started(*command, **options):
    with subprocess.Popen(
        list(map(str, command)),
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
        **options,
    ) as process:
        try:
            yield process
        finally:
            process.kill()


def press_ctrl_c(process):
    """Returns stderr, once it and every process that it started are gone."""
    family = psutil.Process(process.pid).children(recursive=True)
    os.killpg(process.pid, signal.SIGINT)
    errors = process.communicate(timeout=60)[1]
    assert family and not psutil.wait_procs(family, timeout=10)[1] and "Traceback" not in errors, errors
    return errors


def listed(url, what):
    with urlopen(
        Request(f"{url}/api/{what}/filter", b"{}", {"Content-Type": "application/json"})
    ) as response:
        return json.load(response)


def test_ctrl_c_checkpoints_and_leaves_no_server(store, tmp_path):
    (path := tmp_path / "long.toml").write_text(small_toml())
    with started(*GRAMGAP, "run", path, "--name", "a", "--set", "train.epochs=10000") as process:
        wait_for(lambda: store.names("runs") and "parameters" in store.named("runs", "a").manifest)
        wait_for(lambda: api.sql("select count(*) from steps").item())
        assert (
            api.runs()["state"].item() == "running"
            and "is running, not finished" in api.report("a").read_text()
        )
        assert api.sql("select bool_and(n_train > 0 and n_val > 0) from gap_overall").item() in (True, None)
        with pytest.raises(api.GramgapError, match="still going"):
            api.remove("a")
        stopped = re.search(r"Stopped after step ([\d,]+)", press_ctrl_c(process))
    step = int(stopped[1].replace(",", ""))
    assert api.runs()["state", "steps"].row(0) == ("interrupted", step)
    assert f"checkpoint-{step:08}.safetensors" in store.named("runs", "a")["files"]


def test_a_schedule_really_fires_and_other_flows_use_a_named_server(store):
    api.train(small(), "first")
    with started(*GRAMGAP, "reanalyze", "--cron", "* * * * * */10") as process:
        assert "first: rebuilt" in process.stdout.readline()
        url = re.search(r"http://127\.0\.0\.1:\d+", process.stdout.readline())[0]
        with urlopen(url) as page:
            assert b"<html" in page.read()
        api.train(small(seed=1), "second")
        brief = ["--set", "stage_steps=[2,2,2,2,2]", "--set", "test_trials=20"]
        assert "mixed lengths" in gramgap(
            "curriculum", "--preset", "tiny", *brief, env={"PREFECT_API_URL": f"{url}/api"}
        )
        wait_for(lambda: any("second" in str(artifact["data"]) for artifact in listed(url, "artifacts")), 240)
        assert store.report_path("second").exists()
        assert {"curriculum", "reanalyze"} <= {flow["name"] for flow in listed(url, "flows")}
        assert any(run["auto_scheduled"] and run["start_time"] for run in listed(url, "flow_runs"))
        press_ctrl_c(process)


def test_a_cluster_gives_the_local_results_though_a_worker_is_killed(store, tmp_path):
    (path := tmp_path / "s.toml").write_text(
        f"seeds = [0, 1]\n{small_toml()}".replace("epochs = 2", "epochs = 12")
    )
    local, address_file = tmp_path / "local", tmp_path / "scheduler.json"
    api.synthetic_corpus("small", SOURCE, warehouse=local)
    for each in store, local:
        api.synthetic_corpus("large", replace(SOURCE, documents=1500), warehouse=each)  # it spills
    shared = [
        "--host",
        "127.0.0.1",
        "--no-dashboard",
        "--dashboard-address",
        "127.0.0.1:0",
        "--scheduler-file",
        address_file,
    ]
    env = os.environ | {"DASK_LOGGING__DISTRIBUTED": "critical", "GRAMGAP_CHECKPOINT_SECONDS": "0.2"}
    with ExitStack() as stack:
        dask = sys.executable, "-m", "dask"
        stack.enter_context(started(*dask, "scheduler", "--port", 0, *shared, env=env))
        workers = [
            stack.enter_context(started(*dask, "worker", "--nthreads", 1, "--no-nanny", *shared, env=env))
            for _ in range(2)
        ]
        api.sweep(api.read_sweep(path), warehouse=local)
        address = json.loads(wait_for(lambda: address_file.exists() and address_file.read_text()))["address"]

        assert "distinct pairs" in gramgap(
            "count", "large", "--order", 9, "--memory", "1MB", "--with-target", "--scheduler", address
        )
        ours, theirs = (
            api.count("large", 9, with_target=True, warehouse=each).load() for each in (store, local)
        )
        assert np.array_equal(ours.keys, theirs.keys) and np.array_equal(ours.r, theirs.r)

        def holder():
            """A worker whose run has a checkpoint and is not finished."""
            locks = {
                f"writer-{run.id}" for run in store.all("runs") if run["files"] and run["state"] == "running"
            }
            return next(
                (
                    each
                    for each in workers
                    if locks
                    & {file.path.rpartition("/")[2] for file in psutil.Process(each.pid).open_files()}
                ),
                None,
            )

        with started(*GRAMGAP, "sweep", path, "--scheduler", address) as sweep:
            wait_for(holder).kill()
            errors = sweep.communicate(timeout=240)[1]
            assert sweep.returncode == 0 and "Traceback" not in errors, errors
    names = api.runs(warehouse=local)["run"].to_list()
    assert len(names) == 4 and all(rows_of(name) == rows_of(name, local) for name in names)
