"""A flow run's page: its progress, losses and logs as it goes, and at the end what it found."""

import logging
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from uuid import UUID

import polars as pl
import polars.selectors as cs

from ...kernels.errors import first_line
from ...warehouse.files import fingerprint
from .. import progress
from ..markup import markdown
from ..markup.cells import DECIMALS
from ..progress.lines import Pace
from ..progress.stages import Losses, Stage, Watcher, watching
from ..progress.wording import line
from .conclusions import Conclusion, as_markdown
from .outbox import Outbox
from .server import in_use

MOST_STAGES = 8  # in the description of the progress

task_run: ContextVar[UUID | None] = ContextVar("task_run", default=None)  # whose logs these are


def artifact_key(kind: str, name: str, what: str) -> str:
    """Prefect allows a-z, 0-9 and dashes. The fingerprint tells apart the names that those cannot."""
    words = "-".join(re.findall("[a-z0-9]+", name.lower()))[:40].strip("-")
    return "-".join(filter(None, [what, words, fingerprint(kind, name)[:10]]))


@contextmanager
def flow_page(kind: str, name: str) -> Iterator[FlowPage]:
    """Enter it inside a flow. If the server failed before there was a flow run, nothing is sent."""
    from prefect.context import FlowRunContext

    context, server = FlowRunContext.get(), in_use.get()
    flow_run = context.flow_run.id if context and context.flow_run else None
    if flow_run and server and not server.is_ours:
        progress.note(f"Watch it at {server.ui.rstrip('/')}/runs/flow-run/{flow_run}")
    page = FlowPage(kind, name, Outbox(flow_run))
    with page.outbox.delivering():
        try:
            with watching(page), progress.outer_stage(f"{kind} {name}"):
                yield page
        except BaseException as error:
            page.close(f"Failed: {first_line(error)}" if isinstance(error, Exception) else "Stopped.")
            raise
        page.close(None)


class FlowPage(Watcher):
    def __init__(self, kind: str, name: str, outbox: Outbox) -> None:
        super().__init__()
        self.kind, self.name, self.outbox, self.pace = kind, name, outbox, Pace()
        self.task_runs: dict[Stage, UUID | None] = {}
        self.awaited: Counter[str] = Counter()  # by name, the planned steps that have not ended
        self.planned = 0
        self.share = 0.0
        self.last_losses: dict[str, Losses] = {}  # by run, of trainings that have ended

    @property
    def steps_done(self) -> int:
        return self.planned - self.awaited.total()

    def expect(self, steps: Sequence[str]) -> None:
        """The steps by which progress is measured. More of them can set it back."""
        with self.lock:
            self.awaited.update(steps)
            self.planned += len(steps)
            self.share = 0

    def conclude(self, conclusion: Conclusion) -> None:
        if findings := conclusion.findings:
            sentences = [sentence for each in findings.values() for sentence in each.sentences]
            self._show("finding", "markdown", as_markdown(findings), markdown.text("".join(sentences[:1])))
            for sentence in sentences:
                self._log(sentence)
        if conclusion.headline is not None:
            self._show_table("headline", conclusion.headline, f"The headline table of {self.name}")
        if reports := conclusion.reports:
            paths = [markdown.code(path) for path in reports]
            more = f" and {len(paths) - 1:,} more" if len(paths) > 1 else ""
            self._show("report", "markdown", "\n\n".join(paths), f"{paths[0]}{more}")
            for path in reports:
                self._log(f"Report: {path}")
        if failures := [f"{run} failed: {why}" for run, why in conclusion.failures.items()]:
            listed = "\n\n".join(map(markdown.text, failures))
            self._show("failures", "markdown", listed, f"{len(failures):,} of the runs failed")
            for failure in failures:
                self._log(failure, logging.ERROR)

    def close(self, trouble: str | None) -> None:
        self._show_losses()
        if trouble:
            self._log(trouble, logging.ERROR)
            self._show_progress(self._measure(), [trouble])
        else:
            self._show_progress(1, ["Done."])

    def began(self, stage: Stage) -> None:
        self.task_runs[stage] = task_run.get()
        if not self._repeats_its_step(stage):
            self._log(f"{stage.label}: started", of=self.task_runs[stage])

    def ended(self, stage: Stage) -> None:
        level = logging.ERROR if stage.ending == "failed" else logging.INFO
        self._log(line(stage), level, self.task_runs.pop(stage))
        if stage.curve:
            self.last_losses[stage.curve[-1].run] = stage.curve[-1]
        if stage.is_outer and stage.ending != "stopped":  # a lost worker's step is done again
            self.awaited -= Counter([stage.label])

    def noted(self, text: str) -> None:
        self._log(text, of=task_run.get())

    def tick(self) -> None:
        stages = self.at_hand()
        if self.pace.is_due():
            for stage in stages:
                self._log(line(stage), of=self.task_runs[stage])
        share = self._measure()
        lines = [line(stage) for stage in stages[:MOST_STAGES]]
        if self.planned:  # an artifact's card shows its description alone
            lines.insert(0, f"{share:.0%}, with {self.steps_done} of {self.planned} planned steps done")
        self._show_progress(share, lines)
        self._show_losses()

    def _repeats_its_step(self, stage: Stage) -> bool:
        return any(each is not stage and each.label == stage.label for each in self.running)

    def _measure(self) -> float:
        """Each planned step counts alike, and a training by its part. Without a plan, the stage at hand."""
        if self.planned:
            training = sum(stage.share or 0 for stage in self.running if stage.curve)
            self.share = max(self.share, (self.steps_done + training) / self.planned)
        elif shares := [stage.share for stage in self.running if stage.share is not None]:
            self.share = shares[-1]
        return min(self.share, 0.99)

    def _show_progress(self, share: float, lines: Iterable[str]) -> None:
        self._show("progress", "progress", round(100 * share, 1), "\n\n".join(map(markdown.text, lines)))

    def _show_losses(self) -> None:
        curves = {run: [last] for run, last in self.last_losses.items()}
        curves |= {stage.curve[0].run: stage.curve for stage in self.running if stage.curve}
        rows = [losses for curve in reversed(curves.values()) for losses in reversed(curve)]
        if rows:
            table = pl.DataFrame(rows, Losses._fields, orient="row", infer_schema_length=None)
            self._show_table("losses", table, f"The last losses of {self.name}, newest first")

    def _show_table(self, what: str, table: pl.DataFrame, description: str) -> None:
        rounded = table.with_columns(cs.float().cast(pl.Float64).round(DECIMALS))
        self._show(what, "table", rounded.write_json(), markdown.text(description))

    def _show(self, what: str, type: str, data: object, description: str) -> None:
        self.outbox.show(artifact_key(self.kind, self.name, what), type, data, description)

    def _log(self, text: str, level: int = logging.INFO, of: UUID | None = None) -> None:
        self.outbox.log(progress.printable(text), level, of)
