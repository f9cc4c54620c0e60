"""Progress bars and notes on stderr. Silent until `shown()` turns them on."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.progress import Progress

_display: "Progress | None" = None
_listener: Callable[[str], None] | None = None
_noted: set[str] = set()


def printable(text: object) -> str:
    """Text with its control characters spelled out, so that a terminal shows and never obeys them."""
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in str(text))


@contextmanager
def shown() -> Iterator[None]:
    from rich import progress as bars
    from rich.console import Console

    global _display
    columns = [
        bars.TextColumn("{task.description}", markup=False),
        bars.BarColumn(),
        bars.TaskProgressColumn(),
        bars.TimeElapsedColumn(),
        bars.TextColumn("{task.fields[status]}", style="dim", markup=False),
    ]
    console = Console(stderr=True)
    with bars.Progress(*columns, console=console, refresh_per_second=4, redirect_stdout=False) as _display:
        try:
            with notes_to(
                lambda text: console.print(printable(text), markup=False, highlight=False, soft_wrap=True)
            ):
                yield
        finally:
            _display = None


@contextmanager
def bar(label: str, total: int | None = None) -> Iterator[Callable[..., None]]:
    """Yield `update(done, status="")`."""
    display = _display
    if display is None:
        yield lambda done, status="": None
        return
    task = display.add_task(printable(label), total=total, status="")
    yield lambda done, status="": display.update(task, completed=done, status=status)
    display.update(task, total=total or 1, completed=total or 1)


@contextmanager
def notes_to(listener: Callable[[str], None]) -> Iterator[None]:
    global _listener
    before, _listener = _listener, listener
    try:
        yield
    finally:
        _listener = before
        _noted.clear()


def note(text: str) -> None:
    """Once, however many of a sweep's runs say it."""
    if _listener is not None and text not in _noted:
        _noted.add(text)
        _listener(text)
