"""Only the command line changes the process that it runs in."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

# Prints whether mallopt was asked for, and the variables of Prefect and of proxies that changed.
SPY = """
import os, re, sys
asked, before = [], dict(os.environ)
sys.addaudithook(lambda event, args: event == "ctypes.dlsym" and asked.append(args[1]))
{}
changed = {{key for key, _ in os.environ.items() ^ before.items()}}
print("mallopt" in asked, sorted(key for key in changed if re.search("PREFECT|TRACK|(?i:proxy)", key)))
"""
LIBRARY = """
import importlib, logging, pkgutil
import gramgap.flows
from gramgap.flows import api
from support import small
for module in pkgutil.walk_packages(gramgap.flows.__path__, "gramgap.flows."):
    importlib.import_module(module.name)
api.train(small(), "a")
assert logging.getLogger("prefect").isEnabledFor(logging.INFO)
"""


def changes(program):
    command = [sys.executable, "-c", SPY.format(program)]
    # Other tests' modules quieten Prefect in this process.
    env = {
        key: value
        for key, value in os.environ.items()
        if key == "PREFECT_HOME" or not re.search("PREFECT|TRACK", key)
    }
    return subprocess.check_output(command, cwd=Path(__file__).parents[1], env=env, text=True).splitlines()[
        -1
    ]


def test_no_import_and_no_python_call_changes_the_process(store):
    assert changes(LIBRARY) == "False []"


@pytest.mark.skipif(sys.platform != "linux", reason="mallopt is glibc's")
@pytest.mark.parametrize(("command", "keeps_memory"), [("run", True), ("count", False)])
def test_commands_switch_telemetry_off_and_those_that_train_keep_freed_memory(command, keeps_memory):
    changed = changes(
        f"from gramgap.flows.cli.main import app; app(['{command}', '--help'], standalone_mode=False); "
        "assert not {'torch', 'prefect'} & set(sys.modules); assert os.environ['DO_NOT_TRACK'] == '1'"
    )
    assert changed.startswith(str(keeps_memory)) and "PREFECT_SERVER_ANALYTICS_ENABLED" in changed
