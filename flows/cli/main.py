"""The `gramgap` command."""

import atexit
import gc
import os
import sys

import typer

from ...kernels.errors import GramgapError
from ...models.allocator import keep_freed_memory
from ..orchestration.environment import quiet_prefect
from ..progress import printable
from . import audits, corpora, counting, curriculum, foreign, models, queries, reports, study, upkeep

# Only these keep freed memory. The others promise a bound on theirs, or gain nothing.
TRAINING_COMMANDS = {"run", "sweep", "audit", "curriculum"}

app = typer.Typer(
    help="Does a language model's memory help, or only memorise?",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

app.command(cls=corpora.ManyPaths)(corpora.ingest)
for command in (
    *(counting.count, counting.lookup, corpora.export),
    *(models.check, study.run, study.sweep, models.generate),
    *(audits.audit, curriculum.curriculum, curriculum.self_check),
    *(foreign.import_losses, foreign.score),
    *(queries.sql, queries.compare, reports.report, reports.bundle, reports.reanalyze),
    *(queries.runs, upkeep.verify, upkeep.rm),
):
    app.command()(command)


@app.callback()
def _prepare_process(context: typer.Context) -> None:
    quiet_prefect()
    if context.invoked_subcommand in TRAINING_COMMANDS:
        keep_freed_memory()


def main() -> None:
    gc.set_threshold(200_000)  # importing torch or Prefect would set off hundreds of futile collections
    atexit.register(_skip_tidying)
    try:
        app()
    except GramgapError as error:
        _fail(str(error))
    except OSError as error:
        _fail(
            f"{error}. Finished results are intact. "
            "Free some space or fix the permissions, then repeat the command."
        )


def _skip_tidying() -> None:
    """Freeing the libraries' objects at the end takes two seconds. A user's may have work left to do."""
    sources = sys.modules.get("gramgap.models.sources")
    if sources and sources.has_run.is_set():
        return
    gc.freeze()
    # All has been said. Some libraries, such as triton, would now list each of their objects as a leak.
    sys.stderr.flush()
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stderr.fileno())


def _fail(message: str) -> None:
    sys.exit("Error: " + "\n".join(map(printable, message.split("\n"))))
