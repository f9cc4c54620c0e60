"""Fingerprints, checksums and writes that either happen whole or not at all."""

import hashlib
import json
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ..kernels.errors import GramgapError
from ..kernels.threads import on_all_cores


def fingerprint(*inputs: Any) -> str:
    """A short stable name for any JSON-able inputs."""
    return hashlib.sha256(json.dumps(inputs, sort_keys=True).encode()).hexdigest()[:20]


def digest(array: Any) -> str:
    return hashlib.sha256(array.tobytes()).hexdigest()


def checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def sync(path: Path) -> None:
    """Push a file, or a folder's list of names, to the disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def seal(path: Path) -> dict[str, Any]:
    """Make a written file durable and return its entry for a manifest."""
    _, sha256 = on_all_cores(lambda work: work(path), [sync, checksum])  # one waits, and the other reads
    return {"bytes": path.stat().st_size, "sha256": sha256}


@contextmanager
def replacing(path: Path, durable: bool = True) -> Iterator[Path]:
    """Yield a draft that takes the place of `path` if the block ends well. Scratch need not be `durable`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{uuid.uuid4().hex}.draft")
    try:
        yield draft
        if durable:
            sync(draft)
        draft.replace(path)
        if durable:
            sync(path.parent)
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def filling(folder: Path) -> Iterator[Path]:
    """Yield a draft whose files move into `folder` if the block ends well.

    The folder itself is never replaced, since a shell may stand in it.
    """
    is_new = not folder.exists()
    draft = folder / f".{uuid.uuid4().hex}.draft"
    draft.mkdir(parents=True)
    try:
        yield draft
    except BaseException:
        shutil.rmtree(draft)
        if is_new:
            folder.rmdir()
        raise
    for path in list(draft.iterdir()):
        path.replace(folder / path.name)
    draft.rmdir()


def link_or_copy(source: Path, target: Path) -> None:
    """For a file that is never changed, so that a link is as good as a copy."""
    target.unlink(missing_ok=True)
    try:
        target.hardlink_to(source)
    except OSError:  # a file system without hard links
        shutil.copyfile(source, target)


def write_json(path: Path, value: Any) -> None:
    with replacing(path) as draft:
        draft.write_text(json.dumps(value), encoding="utf-8")


def write_manifest(path: Path, manifest: dict[str, Any]) -> None:
    write_json(path, {**manifest, "seal": manifest_seal(manifest)})


def manifest_seal(manifest: dict[str, Any]) -> str:
    """The fingerprint of all else that a manifest says, by which an edit is found."""
    return fingerprint({key: value for key, value in manifest.items() if key != "seal"})


def read_json(path: Path, **holds: type) -> dict[str, Any]:
    """An object, which `holds` at least these keys with values of these types."""
    try:
        value = json.loads(path.read_bytes())
    except (FileNotFoundError, ValueError) as error:
        raise damaged(path) from error
    if not isinstance(value, dict) or not all(
        isinstance(value.get(key), kind) for key, kind in holds.items()
    ):
        raise damaged(path)
    return value


def damaged(path: Path) -> GramgapError:
    return GramgapError(f"{path} is missing or damaged. Run `gramgap verify` for the remedy.")
