"""A user's own Prefect server is used, and no result waits on a server or is lost to it."""

import os
import re
import signal
import subprocess
import sys

import psutil
import pytest
from processes import dask_cluster, listed, press_ctrl_c, started
from support import GRAMGAP, ROOT, gramgap, small_toml, wait_for

from gramgap.flows import api
from gramgap.flows.orchestration.own_server import own_server

WARNING = "Warning: cannot report to Prefect's server"

# Each case fails the server at one moment. Its steps note that they ran, and the last may raise.
STEPS = """
import sys
import polars as pl
from processes import Relay
from gramgap.flows import progress
from gramgap.flows.orchestration import connection
from gramgap.flows.orchestration.environment import quiet_prefect, variables
from gramgap.flows.orchestration.server import prefect_server

quiet_prefect()
from gramgap.flows.orchestration.conclusions import Conclusion
from gramgap.flows.orchestration.page import flow_page
from gramgap.flows.orchestration.tasks import flow, task

def reach(moment):
    ran.append(moment)
    if moment == fails_at:
        getattr(relay, failure)()

@task()
def step(moment):
    reach(moment)

@flow()
def inner():
    step("subflow")

@flow()
def outer():
    with flow_page("outer", "a") as page:
        step("task")
        inner()
        step.submit("submitted").result()
        page.conclude(Conclusion(headline=pl.DataFrame({"a": [1]})))
        reach("end")
        if error:
            raise error
    return "result"

for failure, fails_at, error in [
    ("die", "start", None),
    ("die", "subflow", ValueError()),
    *[("freeze", moment, None) for moment in ("start", "task", "subflow", "submitted", "end")],
    ("freeze", "end", KeyboardInterrupt()),
    ("freeze", "never", None),
]:
    ran, relay = [], Relay(sys.argv[1])
    connection.PATIENCE_SECONDS = 15
    with variables({"PREFECT_API_URL": relay.url}), progress.shown(), prefect_server():
        connection.PATIENCE_SECONDS = 15 if fails_at == "never" else 1
        reach("start")
        try:
            outcome = outer()
        except BaseException as raised:
            outcome = raised
    assert outcome == (error or "result"), (failure, fails_at, outcome)
    assert ran == ["start", "task", "subflow", "submitted", "end"], (failure, fails_at, ran)
"""


def finished(process):
    output, errors = process.communicate(timeout=120)
    assert process.returncode == 0 and errors.count(WARNING) == 1 and "Traceback" not in errors, errors
    return output


def own_server_of(process):
    children = psutil.Process(process.pid).children()
    return next(each for each in children if own_server.__module__ in each.cmdline())


def server_of_a_training(process, store):
    wait_for(lambda: store.names("runs") and "parameters" in store.named("runs", "a").manifest)
    return own_server_of(process)


def test_each_step_runs_once_and_keeps_its_outcome_whenever_the_server_fails(relay, theirs):
    done = subprocess.run(
        [sys.executable, "-c", STEPS, theirs.url],
        cwd=ROOT / "tests",
        capture_output=True,
        text=True,
        timeout=180,
    )
    assert done.returncode == 0 and "Traceback" not in done.stderr, done.stderr
    assert done.stderr.count(WARNING) == 8


def test_a_run_outlives_our_server(store, tmp_path):
    (path := tmp_path / "a.toml").write_text(small_toml())
    with started(*GRAMGAP, "run", path, "--name", "a") as process:
        server_of_a_training(process, store).kill()
        output = finished(process)
    assert "One seed cannot settle" in output and f"Report: {store.report_path('a')}" in output
    assert set(api.runs()["state"]) == {"finished"}


def test_ctrl_c_checkpoints_and_ends_a_frozen_server(store, tmp_path):
    (path := tmp_path / "a.toml").write_text(small_toml())
    with started(*GRAMGAP, "run", path, "--name", "a", "--set", "train.epochs=10000") as process:
        server = server_of_a_training(process, store)
        wait_for(lambda: api.sql("select count(*) from steps").item())
        server.send_signal(signal.SIGSTOP)
        assert "Stopped after step" in press_ctrl_c(process)
    assert process.returncode == 130 and store.named("runs", "a")["files"]


def test_a_cluster_outlives_the_users_server(store, relay, tmp_path):
    (path := tmp_path / "s.toml").write_text(f"seeds = [0, 1]\n{small_toml()}")
    with dask_cluster(tmp_path, 1, {}) as (address, _):
        relay.freezes_at = b"/api/events/in"  # the first task reports, and every worker's comes later
        with started(*GRAMGAP, "sweep", path, "--scheduler", address) as process:
            output = finished(process)
        assert "Over 2 seeds" in output and "Report: " in output

        relay.frozen, relay.freezes_at = False, b"POST /api/flow_runs/ "  # before there is a flow run
        with started(*GRAMGAP, "count", "small", "--order", 5, "--scheduler", address) as process:
            assert "distinct contexts" in finished(process)


@pytest.mark.parametrize("place", ["profile", "prefect.toml", ".env"])
def test_a_server_that_prefects_settings_name_is_used(store, theirs, tmp_path, place):
    (home := tmp_path / "home").mkdir()
    lines = f'PREFECT_API_URL = "{theirs.url}"\nPREFECT_API_AUTH_STRING = "{theirs.password}"'
    path, text = {
        "profile": (home / "profiles.toml", f'active = "lab"\n[profiles.lab]\n{lines}'),
        "prefect.toml": (tmp_path / place, f'[api]\nurl = "{theirs.url}"\nauth_string = "{theirs.password}"'),
        ".env": (tmp_path / place, lines),
    }[place]
    path.write_text(text)
    gramgap("reanalyze", cwd=tmp_path, env={"PREFECT_HOME": str(home)})
    runs = listed(theirs.url, theirs.password, "flow_runs")
    ours = [run["state_type"] for run in runs if run["parameters"].get("warehouse") == str(store.root)]
    assert ours == ["COMPLETED"] and not list(home.rglob("*.db"))


def test_a_named_server_that_cannot_be_used_is_refused_with_the_cause(store, relay):
    assert "does not let us in" in gramgap("reanalyze", fails=True, env={"PREFECT_API_AUTH_STRING": "a:b"})
    relay.die()
    assert f"Cannot reach Prefect at {relay.url}" in gramgap("reanalyze", fails=True)


def test_a_schedule_ends_with_an_error_once_our_server_is_dead(store, tmp_path):
    env = os.environ | {"PREFECT_HOME": str(tmp_path / "home"), "PREFECT_RUNNER_POLL_FREQUENCY": "1"}
    with started(*GRAMGAP, "reanalyze", "--cron", "0 3 * * *", env=env) as process:
        ui, password = re.search(r"at (\S+) with the password (\S+)", process.stdout.readline()).groups()
        wait_for(
            lambda: any(each["status"] == "READY" for each in listed(f"{ui}/api", password, "deployments"))
        )
        own_server_of(process).kill()
        output, errors = process.communicate(timeout=60)
    assert process.returncode == 1 and "The schedule has stopped" in errors
    assert "Traceback" not in output + errors
