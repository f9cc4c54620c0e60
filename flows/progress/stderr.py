"""Show progress on stderr: bars on a terminal, and plain lines anywhere else."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

from .lines import Lines
from .stages import outer_stage, watching
from .wording import printable


@contextmanager
def shown() -> Iterator[None]:
    from rich.console import Console

    from .bars import Bars

    console = Console(stderr=True)

    def write(text: str) -> None:
        with suppress(OSError):  # a full or closed log must not cost the result
            console.file.write(f"{printable(text)}\n")
            console.file.flush()

    # FORCE_COLOR makes rich take a pipe for a terminal.
    if console.file.isatty() and console.is_interactive:
        bars = Bars(console)
        with bars.display, watching(bars):
            yield
    else:
        with watching(Lines(write)), outer_stage("gramgap"):
            yield
