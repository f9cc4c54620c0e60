"""Run the benchmarks, one at a time, each in a process of its own. Nothing else should be running."""

import argparse
import json
import os
import subprocess
import sys
from pathlib import Path

from gramgap.flows import api
from gramgap.warehouse.ingestion.stdlib import stdlib_documents

NAMES = [
    "counting",
    "matching",
    "training",
    "backbones",
    "overheads",
    "recorder",
    "callback",
    "queries",
    "ingest",
    "commands",
    "level",
]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--text", type=Path, help="JSON Lines with a `text` column; else Python's own library"
    )
    parser.add_argument(
        "--warehouse", type=Path, default="gramgap-data/bench", help="keeps the ingested text"
    )
    parser.add_argument("names", nargs="*", help=f"any of {', '.join(NAMES)}")
    args = parser.parse_args()
    warehouse = args.warehouse.resolve()
    text, name = args.text or warehouse / "stdlib.jsonl", args.text.stem if args.text else "stdlib"
    if not args.text:
        warehouse.mkdir(parents=True, exist_ok=True)
        train, val = stdlib_documents()
        text.write_text("".join(json.dumps({"text": each.text}) + "\n" for each in train + val))
    corpus = api.ingest(name, text, warehouse=warehouse)
    print(f"{text}: {len(corpus.train.tokens):,} train tokens, on {os.cpu_count()} cores")
    arguments = {
        "counting": [warehouse, name],
        "matching": [warehouse, name],
        "training": ["--tokens", corpus.artefact.path("train.tokens"), "--table-cost", "--memories"],
        "backbones": [warehouse, name],
        "overheads": [text],
        "recorder": [warehouse, name],
        "callback": [warehouse, name],
        "queries": [],
        "ingest": [text],
        "commands": [text],
        "level": [],
    }
    for each in args.names or NAMES:
        print(f"\n== {each}", flush=True)
        subprocess.run([sys.executable, Path(__file__).with_name(f"{each}.py"), *arguments[each]], check=True)


if __name__ == "__main__":
    main()
