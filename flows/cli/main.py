"""The `gramgap` command."""

import sys

import typer

from ...kernels.errors import GramgapError
from ..progress import printable
from . import corpora, counting, queries, study

app = typer.Typer(
    help="Does a language model's memory help, or only memorise?",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

COMMANDS = [counting.count, counting.lookup, study.run, queries.sql, queries.runs, corpora.export]
app.command(cls=corpora.ManyPaths)(corpora.ingest)
for command in COMMANDS:
    app.command()(command)


@app.callback()
def _group() -> None:
    pass


def main() -> None:
    try:
        app()
    except GramgapError as error:
        _fail(str(error))
    except OSError as error:
        _fail(
            f"{error}. Finished results are intact. "
            "Free some space or fix the permissions, then repeat the command."
        )


def _fail(message: str) -> None:
    sys.exit("Error: " + "\n".join(map(printable, message.split("\n"))))
