"""A run on disk. It grows file by file, and only what its manifest lists is part of it."""

import os
import re
import shutil
import time
from collections import ChainMap, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from safetensors import SafetensorError
from safetensors.numpy import load_file, save_file

from ..kernels.errors import GramgapError
from ..kernels.threads import on_all_cores
from .corpus import Corpus
from .files import checksum, fingerprint, link_or_copy, seal, write_manifest
from .layout import writer_lock
from .outdated import with_todays_names
from .rows import Columns, round_for_trace, write_rows
from .store import MANIFEST, Artefact, Warehouse

FLUSH_SECONDS = 10, 600  # a fiftieth of the time so far, within these, so that a long run has few files
FLUSH_ROWS = 1 << 22
MOST_WAITING = 1 << 26  # rows; past this, training waits for a writer that is busy
OWN_FILE_BYTES = 1 << 28  # an array of a checkpoint so large has a file to itself, to be hashed side by side
CHECKPOINT = "checkpoint"
SPARE = ".spare"  # space held back, so that a run can be marked failed on a full disk

Waiting = dict[tuple[str, str | None], list[Columns]]  # by table and sample


def corpus_facts(study: str, corpus: Corpus, order: int, config: dict[str, Any]) -> dict[str, Any]:
    """What every run on a corpus states."""
    seed = config.get("seed")
    return {
        "study": study,
        "config": config,
        "seed": seed if isinstance(seed, int) else None,
        "order": order,
        "corpus_id": corpus.id,
        "tokenizer": corpus.tokenizer_fingerprint,
        "vocab_size": corpus.vocab_size,
    }


def checkpoints(run: Artefact) -> set[int]:
    """Their steps."""
    return {file["step"] for file in run.files_of(CHECKPOINT).values()}


def read_checkpoint(run: Artefact, step: int) -> dict[str, np.ndarray]:
    def read(name: str) -> dict[str, np.ndarray]:
        if checksum(run.path(name)) != run["files"][name]["sha256"]:
            raise GramgapError(f"{run.path(name)} has been altered. Run `gramgap verify` for the remedy.")
        return load_file(run.path(name))

    names = [name for name, file in run.files_of(CHECKPOINT).items() if file["step"] == step]
    return with_todays_names(dict(ChainMap(*on_all_cores(read, names))))


class RunWriter:
    """Collects rows and writes them off the caller's thread, whole steps at a time."""

    def __init__(self, warehouse: Warehouse, id: str, tag: str = "") -> None:
        """`tag` keeps apart the files of writers that share a run."""
        self.warehouse, self.id, self.tag = warehouse, id, tag
        self.folder = warehouse.folder("runs", id)
        self._waiting: Waiting = defaultdict(list)
        self._spilled: dict[str, Any] = {}
        self._rows = 0
        self._began = self._flushed_at = time.monotonic()
        self._thread = ThreadPoolExecutor(1)
        self._writing: Future[None] | None = None

    @property
    def run(self) -> Artefact:
        return self.warehouse.get("runs", self.id)

    def add(self, table: str, step: int, columns: Columns, sample: Artefact | str | None = None) -> None:
        """Rows of a table in `schemas`. `trace` takes a `loss`, and rounds it when it is written."""
        self._waiting[table, sample.id if isinstance(sample, Artefact) else sample].append(
            {**columns, "step": step}
        )
        self._rows += len(columns.get("idx", ()))

    def end_step(self) -> None:
        """The rows added so far make whole steps, so readers may see them."""
        is_busy = self._writing is not None and not self._writing.done()
        if self._rows >= MOST_WAITING or ((self.is_full or self.is_due) and not is_busy):
            self.flush(inline=False)

    @property
    def is_full(self) -> bool:
        return self._rows >= FLUSH_ROWS

    @property
    def is_due(self) -> bool:
        now, (least, most) = time.monotonic(), FLUSH_SECONDS
        return now - self._flushed_at >= min(max((now - self._began) / 50, least), most)

    def flush(self, inline: bool = True, **facts: Any) -> None:
        """The waiting rows and the `facts` enter the manifest together."""
        self._join()
        waiting, self._waiting = self._waiting, defaultdict(list)
        self._rows, self._flushed_at = 0, time.monotonic()
        if inline and (waiting or facts or self._spilled):
            self._write(waiting, facts)
        elif waiting:
            self._writing = self._thread.submit(self._write, waiting, facts)

    def meanwhile(self, work: Callable[[], None]) -> None:
        """On the writer's thread: after every row so far is written, and before any later one is."""
        self.flush()
        self._writing = self._thread.submit(work)

    def _join(self) -> None:
        writing, self._writing = self._writing, None
        if writing:
            writing.result()

    def spill(self) -> None:
        """Write the waiting targets out of memory. Readers see them only after the next `flush`."""
        self._join()
        of_samples = {key: self._waiting.pop(key) for key in list(self._waiting) if key[1]}
        self._spilled = self._spilled | self._write_files(of_samples)
        self._rows = 0

    def write_aside(self, chunks: Waiting) -> dict[str, Any]:
        """The same from any thread, for chunks with their `step`. The result is for `adopt`.

        Until then the manifest says that their samples are awaited, so they are removed with this run alone.
        """
        samples = [sample for _, sample in chunks]
        self.amend(lambda manifest: manifest.update(awaits=[*manifest.get("awaits", ()), *samples]))
        return self._write_files(chunks)

    def adopt(self, files: dict[str, Any]) -> None:
        """They enter the manifest at the next `flush`."""
        self._spilled |= files

    def _write(self, waiting: Waiting, facts: dict[str, Any]) -> None:
        files, self._spilled = self._spilled | self._write_files(waiting), {}
        samples = {file["sample"] for file in files.values()}

        def change(manifest: dict[str, Any]) -> None:
            if awaited := set(manifest.pop("awaits", ())) - samples:
                manifest["awaits"] = sorted(awaited)
            manifest.update(facts, files=manifest["files"] | files)

        self.amend(change)

    def _write_files(self, waiting: Waiting) -> dict[str, Any]:
        files = {}
        for (table, sample), chunks in waiting.items():
            step = max(chunk["step"] for chunk in chunks)
            path = self._path(table, f"{step:08}", sample)
            if table == "trace":
                chunks = ({**chunk, "rounded_loss": round_for_trace(chunk["loss"])} for chunk in chunks)
            write_rows(path, table, chunks)
            files[path.name] = {**seal(path), "table": table, "step": step, "sample": sample}
        return files

    def _path(self, *parts: str | None) -> Path:
        """A recorded step may go on after some of it was written, so its later files are numbered."""
        paths = (
            self.folder / ("-".join(filter(None, [*parts, str(number or ""), self.tag])) + ".parquet")
            for number in count()
        )
        return next(path for path in paths if not (self.tag and path.exists()))

    def amend(self, change: Callable[[dict[str, Any]], Any]) -> None:
        """Change the manifest in one atomic step, and delete the files that it stops listing."""
        with self.warehouse.lock(f"runs-{self.id}"):
            manifest = self.run.manifest
            before = set(manifest["files"])
            change(manifest)
            write_manifest(self.folder / MANIFEST, manifest)
        for name in before - set(manifest["files"]):
            (self.folder / name).unlink(missing_ok=True)

    def mark(self, **facts: Any) -> None:
        self.amend(lambda manifest: manifest.update(facts))

    def keep_only(self, wanted: Callable[[dict[str, Any]], bool]) -> None:
        self.amend(
            lambda manifest: manifest.update(files={k: v for k, v in manifest["files"].items() if wanted(v)})
        )

    def save(self, step: int, arrays: dict[str, np.ndarray], keep: bool = False, inline: bool = True) -> None:
        """A checkpoint, after every row up to it. It replaces earlier ones that were not to be kept."""
        self.meanwhile(partial(self._save, step, arrays, keep))
        if inline:
            self._join()

    def _save(self, step: int, arrays: dict[str, np.ndarray], keep: bool) -> None:
        if step in checkpoints(self.run):
            return
        large = [name for name, array in arrays.items() if array.nbytes >= OWN_FILE_BYTES]
        parts = {"": {name: arrays[name] for name in arrays if name not in large}}
        parts |= {f"-{number}": {name: arrays[name]} for number, name in enumerate(large, 1)}

        def write(part: str) -> tuple[str, dict[str, Any]]:
            path = self.folder / f"checkpoint-{step:08}{part}.safetensors"
            try:
                save_file(parts[part], path)
            except SafetensorError as error:
                path.unlink(missing_ok=True)
                raise OSError(_errno_in(str(error)), f"Could not write {path}: {error}") from error
            shutil.copymode(self.folder / MANIFEST, path)  # safetensors lets only its owner read it
            return path.name, {**seal(path), "table": CHECKPOINT, "step": step, "keep": keep}

        files = dict(on_all_cores(write, parts))
        self.amend(lambda manifest: manifest["files"].update(files))
        self.keep_only(lambda file: file["table"] != CHECKPOINT or file["keep"] or file["step"] == step)

    def rewind(self) -> int:
        """Go back to the last checkpoint and return its step. Rows after it will be made again."""
        step = max(checkpoints(self.run), default=0)
        self.keep_only(lambda file: file["step"] <= step)
        self.sweep()
        return step

    def sweep(self) -> None:
        """Delete what this writer left unlisted."""
        with self.warehouse.lock(f"runs-{self.id}"):  # or it would take the draft of an amended manifest
            listed = {MANIFEST, SPARE, *self.run["files"]}
            for path in self.folder.glob(f"*-{self.tag}.parquet" if self.tag else "*"):
                if path.name not in listed:
                    path.unlink()

    def forget_from(self, step: int) -> None:
        """Drop this writer's rows of `step` and later, which a resumed loop is about to make again."""
        files = self.run["files"].items()
        late = [name for name, file in files if file["step"] >= step and name.endswith(f"{self.tag}.parquet")]
        self.thin(dict.fromkeys(late, lambda rows: rows["step"].to_numpy() < step))

    def thin(self, choices: Mapping[str, Callable[[pa.Table], np.ndarray]], **facts: Any) -> None:
        """In one atomic step, state the `facts` and replace each named file by the rows that are chosen."""
        run, kept = self.run, {}
        for name, choose in choices.items():
            rows = pq.ParquetFile(run.path(name)).read()
            entry = run["files"][name]
            if len(rows := rows.filter(choose(rows))):
                last = int(rows["step"].to_numpy().max())
                path = self.folder / f"{entry['table']}-{last:08}-{fingerprint(name)}-{name.split('-')[-1]}"
                columns = {column: rows[column].combine_chunks() for column in rows.column_names}
                write_rows(path, entry["table"], [columns])
                kept[path.name] = {**entry, **seal(path), "step": last}

        def change(manifest: dict[str, Any]) -> None:
            others = {name: file for name, file in manifest["files"].items() if name not in choices}
            manifest.update(facts, files=others | kept)

        self.amend(change)

    def inherit(self, parent: Artefact, names: Sequence[str], **facts: Any) -> None:
        """Start from some of another run's files."""
        for name in names:
            link_or_copy(parent.path(name), self.folder / name)
        self.mark(files={name: parent["files"][name] for name in names}, **facts)


def _errno_in(message: str) -> int:
    found = re.search(r"os error (\d+)", message)
    return int(found[1]) if found else 0


@contextmanager
def writing_run(
    warehouse: Warehouse, id: str, facts: dict[str, Any], needs: Sequence[Artefact] = ()
) -> Iterator[RunWriter | None]:
    """Yield the run's only writer, or None if it is finished. It is finished when the block ends well.

    `facts` holds at least `study` and `config`. Those of a run that is resumed stay as they were.
    """
    if is_finished(warehouse, id):
        yield None
        return
    with warehouse.lock(writer_lock(id)):
        run = warehouse.build("runs", id, lambda _: {**facts, "state": "running"}, needs)
        if run["state"] == "finished":  # by whoever held the lock
            yield None
            return
        writer, spare = RunWriter(warehouse, id), run.folder / SPARE
        try:
            spare.write_bytes(os.urandom(1 << 18))
            writer.mark(state="running", error=None)
            yield writer
            writer.flush()
            writer.mark(state="finished")
        except Exception as error:
            with suppress(Exception):
                writer._join()
            with suppress(OSError):
                spare.unlink(missing_ok=True)
                writer.sweep()
                writer.mark(state="failed", error=str(error))
            raise
        finally:
            writer._thread.shutdown()  # no write may outlive the lock
            with suppress(OSError):
                spare.unlink(missing_ok=True)


def is_finished(warehouse: Warehouse, id: str) -> bool:
    return warehouse.has("runs", id) and warehouse.get("runs", id)["state"] == "finished"
