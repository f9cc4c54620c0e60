"""Progress for a terminal: a bar for each stage."""

from rich import progress as rich
from rich.console import Console

from .stages import Stage, Watcher
from .wording import printable


class Bars(Watcher):
    tick_seconds = 0.25

    def __init__(self, console: Console) -> None:
        super().__init__()
        self.display = rich.Progress(
            rich.TextColumn("{task.description}", markup=False),
            rich.BarColumn(),
            rich.TaskProgressColumn(),
            rich.TimeElapsedColumn(),
            rich.TextColumn("{task.fields[status]}", style="dim", markup=False),
            console=console,
            auto_refresh=False,
            redirect_stdout=False,
        )
        self.bars: dict[Stage, rich.TaskID] = {}

    def began(self, stage: Stage) -> None:
        if not stage.is_outer:
            self.bars[stage] = self.display.add_task(printable(stage.label), total=stage.total, status="")

    def ended(self, stage: Stage) -> None:
        if stage in self.bars:
            self._move(stage)
            bar = self.bars.pop(stage)
            if stage.ending == "done":
                self.display.update(bar, total=stage.total or 1, completed=stage.total or 1)
            self.display.stop_task(bar)

    def noted(self, text: str) -> None:
        self.display.console.print(printable(text), markup=False, highlight=False, soft_wrap=True)

    def tick(self) -> None:
        for stage in self.bars:
            self._move(stage)
        self.display.refresh()

    def _move(self, stage: Stage) -> None:
        self.display.update(self.bars[stage], completed=stage.done, status=printable(stage.status))
