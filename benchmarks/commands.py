"""Every command as a whole process, beside its Python call in a warm one, at two sizes a factor of ten apart.

python benchmarks/commands.py TEXT.jsonl
"""

import os
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from ingest import first_texts, write_jsonl
from timing import GRAMGAP, process, timed

from gramgap.flows import api

QUERY = "select gap from gap_by_bin where run = 'a' and bin = '1'"


def steps(folder, scale):
    """Each as (arguments, the same in Python)."""
    changes = {"corpus": "c", "data.tokens": 20_000 * scale, "probe.sequences": 128 * scale}
    sets = [word for key, value in changes.items() for word in ("--set", f"{key}={value}")]
    brief = {"stage_steps": [4 * scale] * 5, "test_trials": 50 * scale}
    text, rows, sweep = (folder / name for name in ("text.jsonl", "rows.parquet", "s.toml"))
    sweep.write_text('preset = "tiny"\n[grid]\ntables.rows = [256, 4096]')
    model = "distilbert/distilgpt2"
    yield ["ingest", "c", "--train", text], lambda: api.ingest("c", text)
    yield ["count", "c"], lambda: api.count("c")
    yield ["lookup", "c", "one of the most common"], lambda: api.lookup("c", "one of the most common")
    yield ["export", "c", "--out", folder / "cli"], lambda: api.export_corpus("c", folder / "api")
    yield (
        ["run", "--preset", "tiny", "--name", "a", *sets],
        lambda: api.run(api.configure("tiny", changes=changes), "a"),
    )
    yield ["sql", QUERY], lambda: api.sql(QUERY)
    yield ["runs"], api.runs
    yield ["report", "a"], lambda: api.report("a")
    yield (
        ["report", "a", "--figures", folder / "figures"],
        lambda: api.report("a", figures=folder / "figures"),
    )
    yield ["bundle", "a", "--out", folder / "bundle"], lambda: api.bundle("a", out=folder / "api-bundle")
    yield ["audit", "a"], lambda: (api.audit("a"), api.report("a"))
    yield ["reanalyze", "a", "--order", "2"], lambda: api.reanalyze("a", order=2)
    api.sql("select step, split, doc, pos, loss from losses", runs=["a"]).write_parquet(rows)
    budget = f"c@{changes['data.tokens']}"
    yield (
        ["import-losses", rows, "--corpus", budget, "--name", "i"],
        lambda: api.import_losses(rows, budget, "i"),
    )
    assert api.headline("i")["gap"].equals(api.headline("a")["gap"])
    yield (
        ["score", model, "--corpus", "c", "--name", "m", "--targets", str(300 * scale), "--length", "256"],
        lambda: api.report(api.score(model, "c", "m", targets=300 * scale, length=256)),
    )
    yield ["sweep", sweep, *sets], lambda: api.sweep(api.read_sweep(sweep, changes))
    yield (
        [
            "curriculum",
            "--preset",
            "tiny",
            *(word for key, value in brief.items() for word in ("--set", f"{key}={value}")),
        ],
        lambda: api.curriculum(api.configure_curriculum("tiny", brief)),
    )
    yield ["self-check"], api.self_checks
    yield ["verify"], api.verify
    yield ["rm", "i", "--yes"], lambda: api.remove("i")


def main(path):
    for name in dir(api):
        getattr(api, name)
    table = {}
    for scale in 1, 10:
        with TemporaryDirectory() as name:
            folder = Path(name)
            write_jsonl(folder / "text.jsonl", first_texts(Path(path), 1_000_000 * scale))
            os.environ["GRAMGAP_WAREHOUSE"] = str(folder / "by-api")
            for arguments, call in steps(folder, scale):
                command = (
                    process(GRAMGAP, *arguments, "--warehouse", folder / "by-cli")
                    if arguments != ["self-check"]
                    else process(GRAMGAP, *arguments)
                )
                table.setdefault("--figures" if "--figures" in arguments else arguments[0], []).extend(
                    [command[0], timed(call)[0]]
                )
            assert api.sql(QUERY).equals(api.sql(QUERY, warehouse=folder / "by-cli"))
    print(f"{'seconds':14}{'command':>9}{'call':>9}{'10x command':>13}{'10x call':>10}")
    for name, (a, b, c, d) in table.items():
        print(f"{name:14}{a:9.2f}{b:9.2f}{c:13.2f}{d:10.2f}")


if __name__ == "__main__":
    main(sys.argv[1])
