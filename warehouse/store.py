"""The warehouse: artefacts keyed by the fingerprint of their inputs, and names that point at them."""

import fcntl
import os
import re
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from difflib import get_close_matches
from functools import cache
from pathlib import Path
from typing import Any, Literal, get_args

from ..kernels.errors import GramgapError
from ..kernels.threads import on_all_cores
from .files import damaged, read_json, seal, sync, write_json, write_manifest

FORMAT = 5
MANIFEST = "manifest.json"
LONGEST_NAME = 200  # bytes
ID, NAME = re.compile(r"[0-9a-f]{20}"), re.compile(r"\w[\w.,=+@ -]*")

Kind = Literal[
    "corpora",
    "vocabularies",
    "counts",
    "samples",
    "frequencies",
    "matches",
    "baselines",
    "runs",
    "audits",
    "sums",
]
KINDS: tuple[Kind, ...] = get_args(Kind)
NamedKind = Literal["corpora", "runs"]
NOUNS: dict[NamedKind, str] = {"corpora": "corpus", "runs": "run"}


@cache
def package_version() -> str:
    from importlib.metadata import version

    return version("gramgap")


@dataclass(frozen=True)
class Artefact:
    """A folder of files, with the manifest that lists them and says what they hold."""

    kind: Kind
    id: str
    folder: Path
    manifest: dict[str, Any]

    def __getitem__(self, fact: str) -> Any:
        if fact not in self.manifest:
            raise damaged(self.folder / MANIFEST)
        return self.manifest[fact]

    @property
    def format(self) -> int:
        """That of the gramgap which made it. A warehouse holds artefacts of its own format and older ones."""
        return self.manifest.get("format", 1)

    @property
    def needs(self) -> list[tuple[Kind, str]]:
        """The artefacts that it was made from, and the samples that its rows refer to."""
        samples = [("samples", file["sample"]) for file in self["files"].values() if file.get("sample")]
        return list(dict.fromkeys([*map(tuple, self["needs"]), *samples]))  # type: ignore[arg-type]

    def files_of(self, table: str) -> dict[str, dict[str, Any]]:
        """By name, the entries of a run's files that hold this table."""
        return {name: file for name, file in self["files"].items() if file["table"] == table}

    def path(self, name: str) -> Path:
        """Where a listed file is. One that is gone or has changed size is an error, never a gap."""
        path = self.folder / name
        if not path.is_file() or path.stat().st_size != self["files"][name]["bytes"]:
            raise damaged(path)
        return path


class Warehouse:
    """A folder that holds corpora, counts and runs. It is created by the first write."""

    def __init__(self, root: "WarehouseLike" = None) -> None:
        if isinstance(root, Warehouse):
            root = root.root
        self.root: Path = Path(root or os.environ.get("GRAMGAP_WAREHOUSE") or "gramgap-data").resolve()
        self._mark = self.root / "gramgap.json"
        try:
            self._format = read_json(self._mark, format=int)["format"] if self._mark.exists() else 0
        except GramgapError as error:
            raise GramgapError(
                f'{self._mark} is damaged. Restore it, or write {{"format": {FORMAT}}} in it.'
            ) from error
        if self._format > FORMAT:
            raise GramgapError(
                f"{self.root} has warehouse format {self._format}, and this gramgap reads up to format "
                f"{FORMAT}. Upgrade gramgap."
            )

    def require(self) -> None:
        if not self._mark.exists():
            raise GramgapError(
                f"There is no warehouse at {self.root}. Name one with --warehouse, "
                "or start one with `gramgap ingest` or `gramgap run`."
            )

    def folder(self, kind: Kind, id: str) -> Path:
        return self.root / kind / id

    def report_path(self, name: str) -> Path:
        return self.root / "reports" / f"{check_name(name)}.html"

    def reported_as(self, name: str) -> set[str]:
        """The names of a run's reports and tables: its own, and those at other orders, bins or with leaks."""
        ours = re.compile(rf"{re.escape(name)}(\.order-\d)?(\.bins-[0-9a-f]{{6}})?(\.with-leaks)?")
        others = {path.stem for path in self.root.glob("reports/*.html") if ours.fullmatch(path.stem)}
        return {name} | {other for other in others if not self.has_name("runs", other)}

    def tables_folder(self, name: str) -> Path:
        return self.root / "tables" / check_name(name)

    # Artefacts

    def has(self, kind: Kind, id: str) -> bool:
        return (self.folder(kind, id) / MANIFEST).exists()

    def get(self, kind: Kind, id: str) -> Artefact:
        folder = self.folder(kind, id)
        return Artefact(kind, id, folder, read_json(folder / MANIFEST, files=dict, needs=list))

    def ids(self, kind: Kind) -> list[str]:
        return sorted(path.name for path in (self.root / kind).glob("*") if ID.fullmatch(path.name))

    def all(self, kind: Kind) -> list[Artefact]:
        return [self.get(kind, id) for id in self.ids(kind)]

    def build(
        self, kind: Kind, id: str, write: Callable[[Path], dict[str, Any]], needs: Sequence[Artefact] = ()
    ) -> Artefact:
        """Return the artefact, making it first unless someone has.

        `write` fills a draft folder and returns facts for the manifest. One rename publishes it.
        """
        if not self.has(kind, id):
            with self.lock(f"{kind}-{id}"):
                if not self.has(kind, id):
                    with self.scratch(f"{kind}-{id}") as draft:
                        self._publish(kind, id, draft, write(draft), needs)
        return self.get(kind, id)

    def _publish(self, kind: Kind, id: str, draft: Path, facts: dict, needs: Sequence[Artefact]) -> None:
        names = sorted(path.name for path in draft.iterdir())
        manifest = {
            **facts,
            "version": package_version(),
            "format": FORMAT,
            "needs": [[need.kind, need.id] for need in needs],
            "files": dict(zip(names, on_all_cores(lambda name: seal(draft / name), names), strict=True)),
        }
        write_manifest(draft / MANIFEST, manifest)
        folder = self.folder(kind, id)
        folder.parent.mkdir(exist_ok=True)
        if folder.exists():
            self.get(kind, id)  # a folder without its manifest is damage, and this says so
        draft.rename(folder)
        sync(folder.parent)

    def discard(self, kind: Kind, id: str) -> None:
        with self.lock(f"{kind}-{id}"), self.scratch(f"{kind}-{id}") as bin:
            self.folder(kind, id).rename(bin / id)

    # Locks and scratch space

    @contextmanager
    def lock(self, key: str) -> Iterator[None]:
        """Wait for a lock that the operating system frees when its holder dies."""
        from filelock import FileLock

        if self._format < FORMAT or not self._mark.exists():  # an older gramgap would misread what follows
            write_json(self._mark, {"format": FORMAT})
            self._format = FORMAT
        with FileLock(self.root / "locks" / key):
            yield

    def is_locked(self, key: str) -> bool:
        """It only reads, so a colleague who may not write here sees the same as the owner."""
        try:
            with (self.root / "locks" / key).open("rb") as file:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
        except FileNotFoundError:
            pass
        return False

    @contextmanager
    def scratch(self, key: str) -> Iterator[Path]:
        """An empty folder for whoever holds the lock `key`. A killed holder's leftovers go first."""
        folder = self.root / "scratch" / key
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        try:
            yield folder
        finally:
            shutil.rmtree(folder, ignore_errors=True)

    # Names

    def _name_path(self, kind: NamedKind, name: str) -> Path:
        return self.root / "names" / kind / f"{check_name(name)}.json"

    def names(self, kind: NamedKind) -> dict[str, dict[str, Any]]:
        """Each name with its record: the artefact's `id`, and whatever was said when it was given."""
        return {path.stem: read_json(path, id=str) for path in self.name_paths(kind)}

    def name_paths(self, kind: NamedKind) -> list[Path]:
        """Other files that stray in, such as a Mac's `._x.json`, are no names."""
        return sorted(
            path for path in (self.root / "names" / kind).glob("*.json") if NAME.fullmatch(path.stem)
        )

    def name_list(self, kind: NamedKind) -> list[str]:
        return [path.stem for path in self.name_paths(kind)]

    def has_name(self, kind: NamedKind, name: str) -> bool:
        return self._name_path(kind, name).exists()

    def record(self, kind: NamedKind, name: str) -> dict[str, Any]:
        path = self._name_path(kind, name)
        if not path.exists():
            known = self.name_list(kind)
            near = get_close_matches(name, known, n=1)
            hint = f"Did you mean {near[0]!r}?" if near else f"It has: {', '.join(known[:10]) or 'none'}."
            raise GramgapError(f"There is no {NOUNS[kind]} named {name!r} in {self.root}. {hint}")
        return read_json(path, id=str)

    def named(self, kind: NamedKind, name: str) -> Artefact:
        return self.get(kind, self.record(kind, name)["id"])

    def check_free(self, kind: NamedKind, name: str, id: str) -> None:
        """Refuse a name that stands for other inputs. Call it before the work, to fail early."""
        path = self._name_path(kind, name)
        if path.exists() and read_json(path, id=str)["id"] != id:
            raise GramgapError(
                f"The {NOUNS[kind]} {name!r} was made from other inputs or settings. "
                f"Choose another name, or remove it with `gramgap rm {name}`."
            )

    def give_name(self, kind: NamedKind, name: str, id: str, **record: Any) -> None:
        """What was said of the name before still stands, unless it is said anew."""
        path = self._name_path(kind, name)
        before = read_json(path) if path.exists() else {}
        if before == (record := before | {"id": id, **record}):
            return
        with self.lock("names"):
            self.check_free(kind, name, id)
            write_json(path, record)

    def drop_name(self, kind: NamedKind, name: str) -> None:
        self._name_path(kind, name).unlink()


WarehouseLike = Warehouse | str | os.PathLike[str] | None


def check_name(name: str) -> str:
    if not NAME.fullmatch(name) or len(name.encode()) > LONGEST_NAME:
        raise GramgapError(
            f"{name[:60]!r} cannot be a name. Start with a letter or digit, go on with letters, digits, "
            f"spaces or . , = + @ _ -, and stay within {LONGEST_NAME} bytes."
        )
    return name
