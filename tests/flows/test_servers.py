"""Flows against real Prefect servers and a real Dask cluster, all on loopback."""

import os
import re
import shutil
import socket
import sqlite3
from contextlib import closing
from dataclasses import replace

import httpx
import numpy as np
import psutil
import pytest
from processes import dask_cluster, listed, press_ctrl_c, started
from support import GRAMGAP, SOURCE, gramgap, own_memory, rows_of, small, small_toml, wait_for

from gramgap.flows import api


@pytest.fixture
def dead_proxy():
    """A port of ours that refuses every connection."""
    with socket.socket() as port:
        port.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{port.getsockname()[1]}"


def behind(proxy):
    names = "http_proxy", "HTTP_PROXY", "https_proxy", "all_proxy"
    return dict.fromkeys(names, proxy) | {"no_proxy": "example.org"}


def recorded(prefect_home, query):
    (database,) = prefect_home.glob("gramgap/*/prefect.db")
    with closing(sqlite3.connect(database)) as connection:
        return [value for (value,) in connection.execute(query)]


def completed_tasks(prefect_home):
    """Their states reach the server over its websocket."""
    return recorded(prefect_home, "select name from task_run where state_name = 'Completed'")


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


def test_our_server_leaves_the_users_prefect_alone_and_needs_no_proxy(store, tmp_path, dead_proxy):
    (home := tmp_path / "home").mkdir()
    databases = [home / "prefect.db", *(tmp_path / f"{name}.db" for name in ("env", "toml", "profile"))]
    for each in databases:
        each.touch()
    from_env, from_toml, from_profile = (f"sqlite+aiosqlite:///{each}" for each in databases[1:])
    (tmp_path / "prefect.toml").write_text(
        f'[server]\ndatabase.connection_url = "{from_toml}"\napi.base_path = "/elsewhere"'
    )
    (home / "profiles.toml").write_text(
        f'active = "lab"\n[profiles.lab]\nPREFECT_API_DATABASE_CONNECTION_URL = "{from_profile}"\n'
        'PREFECT_API_URL = "http://127.0.0.1:0/api"\nPREFECT_API_AUTH_STRING = "their:password"\n'
        'PREFECT_RESULTS_DEFAULT_STORAGE_BLOCK = "s3-bucket/theirs"'
    )
    env = {"PREFECT_HOME": str(home), "PREFECT_SERVER_DATABASE_CONNECTION_URL": from_env}
    env["PREFECT_API_URL"] = ""  # overrides the profile's
    gramgap("reanalyze", cwd=tmp_path, env=env | behind(f"socks://{dead_proxy}"))
    assert [each.stat().st_size for each in databases] == [0] * 4
    assert {each.name for each in home.iterdir()} == {"prefect.db", "profiles.toml", "gramgap"}
    assert completed_tasks(home) == ["probe what is missing"]


def test_a_schedule_really_fires_behind_a_password_and_other_flows_use_a_named_server(store, dead_proxy):
    api.train(small(), "first")
    proxied = behind(f"http://{dead_proxy}")
    with started(*GRAMGAP, "reanalyze", "--cron", "* * * * * */10", env=os.environ | proxied) as process:
        assert "first: rebuilt" in process.stdout.readline()
        ui, password = re.search(r"at (\S+) with the password (\S+)", process.stdout.readline()).groups()
        url = f"{ui}/api"
        with httpx.Client(trust_env=False, headers={"Origin": "http://example.org"}, timeout=60) as stranger:
            assert "<html" in stranger.get(ui).text
            assert stranger.post(f"{url}/deployments/filter").status_code == 401
            assert "access-control-allow-origin" not in stranger.get(f"{url}/health").headers
        assert not any(password in str(each.cmdline()) for each in psutil.Process(process.pid).children())
        api.train(small(seed=1), "second")
        brief = ["--set", "stage_steps=[2,2,2,2,2]", "--set", "test_trials=20"]
        named = {"PREFECT_API_URL": url, "PREFECT_API_AUTH_STRING": password}
        assert "mixed lengths" in gramgap("curriculum", "--preset", "tiny", *brief, env=named | proxied)

        def findings():
            return " ".join(
                each["data"]
                for each in listed(url, password, "artifacts")
                if each["key"].startswith("finding-")
            )

        wait_for(lambda: "### second" in findings(), 240)
        assert "### first" in findings() and re.search(r"passes \d+ of \d+ criteria", findings())
        assert store.report_path("second").exists()
        assert {"curriculum", "reanalyze"} <= {flow["name"] for flow in listed(url, password, "flows")}
        assert any(
            run["auto_scheduled"] and run["name"].startswith("every run, scheduled for 2")
            for run in listed(url, password, "flow_runs")
        )
        press_ctrl_c(process)


def test_a_cluster_gives_the_local_results_though_a_worker_is_killed(
    store, tmp_path, monkeypatch, dead_proxy
):
    (path := tmp_path / "s.toml").write_text(
        f'seeds = [0, 1]\nmine.use = "mine.py:Mine"\n{small_toml()}'.replace("epochs = 2", "epochs = 12")
    )
    own_memory(tmp_path)
    local = tmp_path / "local"
    api.synthetic_corpus("small", SOURCE, warehouse=local)
    for each in store, local:
        api.synthetic_corpus("large", replace(SOURCE, documents=1500), warehouse=each)  # it spills
    for key, value in behind(f"http://{dead_proxy}").items():
        monkeypatch.setenv(key, value)
    monkeypatch.setenv("PREFECT_HOME", str(home := tmp_path / "prefect"))
    with dask_cluster(tmp_path, 2, {"GRAMGAP_CHECKPOINT_SECONDS": "0.2"}) as (address, workers):
        api.sweep(api.read_sweep(path), warehouse=local)

        assert "distinct pairs" in gramgap(
            "count", "large", "--order", 9, "--memory", "1MB", "--with-target", "--scheduler", address
        )
        ours, theirs = (
            api.count("large", 9, with_target=True, warehouse=each).load() for each in (store, local)
        )
        assert np.array_equal(ours.keys, theirs.keys) and np.array_equal(ours.r, theirs.r)

        (study := tmp_path / "one.toml").write_text(small_toml())
        gramgap(
            "run", study, "--corpus", "large", "--name", "spread", "--memory", "1MB", "--scheduler", address
        )
        api.train_with_control(small(corpus="large"), "spread", warehouse=local)

        shutil.rmtree(store.root / "matches")
        gramgap("reanalyze", "spread", "--scheduler", address)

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
    assert len(names) == 9 and all(rows_of(name) == rows_of(name, local) for name in names)
    reported = completed_tasks(home)  # by workers, to the two commands' servers in turn
    for job in "count large: spill 1 of ", "probe what is missing: match 1 of ":
        assert any(name.startswith(job) for name in reported)
    assert {
        "ingest large",
        "plan spread",
        "count large",
        "train spread",
        "probe spread",
        "report spread",
    } <= set(reported)
    assert any(name.startswith("train s.seed=") for name in reported)
    assert set(recorded(home, "select name from flow_run")) == {"large, order 9, with targets", "spread", "s"}
    assert "distinct pairs" in recorded(home, "select data from artifact where key like 'finding-large-%'")[0]

    # What the workers said reached the command, and went from there to the page of each task.
    said = recorded(
        home,
        "select message from log join task_run on task_run.id = task_run_id "
        "where task_run.name like 'train s.%'",
    )
    assert len(set(re.findall("(.*): done after .* val loss", "\n".join(said)))) == 4
    assert recorded(home, "select data from artifact where key like 'losses-s-%'")[0].count("val_loss") == 4
