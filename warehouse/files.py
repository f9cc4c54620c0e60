"""Fingerprints, checksums and writes that either happen whole or not at all."""

import hashlib
import json
import os
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ..kernels.errors import GramgapError


def fingerprint(*inputs: Any) -> str:
    """A short stable name for any JSON-able inputs."""
    return hashlib.sha256(json.dumps(inputs, sort_keys=True).encode()).hexdigest()[:20]


def dotted(table: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """The leaves of nested settings, by their lower-case dotted keys."""
    for key, value in table.items():
        if isinstance(value, Mapping):
            yield from dotted(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}".lower(), value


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
    sync(path)
    return {"bytes": path.stat().st_size, "sha256": checksum(path)}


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


def write_json(path: Path, value: Any) -> None:
    with replacing(path) as draft:
        draft.write_text(json.dumps(value), encoding="utf-8")


def write_manifest(path: Path, manifest: dict[str, Any]) -> None:
    write_json(path, {**manifest, "seal": manifest_seal(manifest)})


def manifest_seal(manifest: dict[str, Any]) -> str:
    """The fingerprint of all else that a manifest says, by which an edit is found."""
    return fingerprint({key: value for key, value in manifest.items() if key != "seal"})


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except (FileNotFoundError, ValueError) as error:
        raise GramgapError(f"{path} is missing or damaged. Run `gramgap verify` for the remedy.") from error
