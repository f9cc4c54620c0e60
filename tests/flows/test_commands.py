"""The commands as a user types them."""

import json
import os
import re
import runpy
import shutil
import subprocess
import sys
import zipfile

import polars as pl
import pytest
from support import ROOT, every_key, gramgap, small

from gramgap.flows import api
from gramgap.flows.cli.main import app
from gramgap.queries.database import definitions
from gramgap.warehouse.schemas import SCHEMAS

FOLDERS = ["flows", "kernels", "models", "queries", "warehouse"]


def test_the_wheel_is_whole_and_runs_the_flow_from_another_folder(tmp_path):
    source, site = tmp_path / "source", tmp_path / "site"
    for folder in FOLDERS:
        shutil.copytree(ROOT / folder, source / folder, ignore=shutil.ignore_patterns("__pycache__"))
    expected = {f"gramgap/{path.relative_to(source)}" for path in source.rglob("*") if path.is_file()}
    for file in "pyproject.toml", "README.md", "LICENSE":
        shutil.copy(ROOT / file, source)
    subprocess.run(
        [sys.executable, "-m", "pip", "wheel", "-q", "--no-deps", source], cwd=tmp_path, check=True
    )
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        assert {name for name in wheel.namelist() if "dist-info" not in name} == expected
        wheel.extractall(site)

    env = {key: value for key, value in os.environ.items() if key != "GRAMGAP_WAREHOUSE"} | {
        "PYTHONPATH": str(site)
    }
    program = "from gramgap.flows.cli import main; print(main.__file__); main.main()"
    done = subprocess.run(
        [sys.executable, "-c", program, "run", "--preset", "tiny"],
        cwd=tmp_path,
        env=env,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0 and done.stdout.startswith(str(site)), done.stderr
    assert not re.search("Traceback|WARNING|ERROR|Warning|nanobind", done.stderr)
    assert done.stdout.endswith(f"Report: {tmp_path}/gramgap-data/reports/tiny.html\n")
    rare = api.headline("tiny", warehouse=tmp_path / "gramgap-data").filter(bin="1").row(0, named=True)
    assert rare["gap"] > 0.5 > abs(rare["control_gap"]) and f"the gap is {rare['gap']:+.2f}" in done.stdout


def test_results_print_in_every_format_and_text_stays_text(store):
    query = "select '=1+1' as formula, 'a' || chr(27) || '[2J' as control, [1, 2] as list, 0.5 as half"
    assert json.loads(gramgap("sql", query, "--format", "json")) == [
        {"formula": "=1+1", "control": "a\x1b[2J", "list": [1, 2], "half": 0.5}
    ]
    assert gramgap("sql", query, "--format", "csv").splitlines()[1].startswith("'=1+1,")
    assert r"a\x1b[2J" in gramgap("sql", query)
    blobs = "select 'A'::blob as one, ['B'::blob] as many, {part: 'C'::blob} as held"
    assert json.loads(gramgap("sql", blobs, "--format", "json")) == [
        {"one": "41", "many": ["42"], "held": {"part": "43"}}
    ]
    assert gramgap("sql", blobs, "--format", "csv").splitlines()[1].startswith("41,")
    assert pl.read_parquet(gramgap("sql", query, "--format", "parquet", binary=True)).equals(api.sql(query))


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["run", "--set", "tabels.rows=4"], "Did you mean tables.rows"),
        (["run", "--name", "../outside"], "cannot be a name"),
        (["run", "missing.toml"], "Cannot read missing.toml"),
        (["report", "x'; drop table runs"], "cannot be a name"),
        (["sql", "select nothing from runs"], "nothing"),
        (["sql", "select 1 as n, 2 as n"], "several columns named 'n'"),
        (["runs", "--warehouse", "nowhere"], "There is no warehouse"),
    ],
)
def test_a_mistake_names_its_cause(store, arguments, cause):
    assert cause in gramgap(*arguments, fails=True)


def test_audit_report_verify_and_rm(store):
    api.train_with_control(small(), "a")
    assert "relied on" in gramgap(
        "audit", "a", "--pathway", "bigram", "--mode", "zero,mean", "--retrain", "trigram"
    )
    assert gramgap("report", "a", "--bins", "0,1,10").endswith(".html\n")
    assert "Nothing was removed" in gramgap("rm", "a", fails=True, input="n\n")
    gramgap("rm", "a", input="y\n")
    assert [row["run"] for row in json.loads(gramgap("runs", "--format", "json"))] == [
        "a-control",
        "a-no-trigram",
    ]
    assert "whole" in gramgap("verify")


def test_questions_load_neither_torch_nor_prefect(store):
    api.train(small(), "a")
    program = (
        "import sys; from gramgap.flows import api; api.reanalyze(order=2); print({'torch', 'prefect'} & "
        "set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "set()\n"


def test_the_tables_of_settings_are_those_of_the_code():
    with_current_tables = runpy.run_path(str(ROOT / "docs/generate.py"))["with_current_tables"]
    for path in (ROOT / "docs").glob("*.md"):
        assert with_current_tables(path.read_text()) == path.read_text(), "Run `make docs`."
    page = (ROOT / "docs/settings.md").read_text()
    stale = page.replace(f"| `data.tokens` | `{api.configure().data.tokens}` |", "| `data.tokens` | `none` |")
    assert stale != page and with_current_tables(stale) == page


def keys_of_memories():
    """Each section of the page lists its own, and a memory with rows has those of all rows too."""
    page = (ROOT / "docs/memories.md").read_text()
    of_rows = re.findall(r"`(\w+)`", page.partition("## Rows")[2].partition("\n## ")[0])
    return {*re.findall(r"\w+\.\w+", page), *(key for key in every_key() if key.partition(".")[2] in of_rows)}


def test_the_docs_name_every_command_setting_view_and_column():
    def documented(page):
        return set(re.findall(r"[\w.-]*\w", (ROOT / "docs" / page).read_text()))

    commands = {command.callback.__name__.replace("_", "-") for command in app.registered_commands}
    views = {name for name, text in definitions().items() if "create view" in text}
    assert (commands | set(dir(api))) - documented("commands.md") == set()
    assert every_key() - documented("settings.md") - keys_of_memories() == set()
    assert views - documented("views.md") == set()
    assert {*SCHEMAS, *(column for table in SCHEMAS.values() for column in table)} - documented(
        "warehouse.md"
    ) == set()
