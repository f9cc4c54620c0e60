"""What every layer raises for a user's mistake."""

from collections.abc import Sequence


class GramgapError(Exception):
    """Its message names the cause and the remedy; the command line prints it without a traceback."""


class ReadError(GramgapError, OSError):
    """A file could not be read, perhaps only for a moment."""


class DivergedError(GramgapError):
    """Training gave a loss that is not a number."""


def require(condition: bool, message: str) -> None:
    if not condition:
        raise GramgapError(message)


def first_line(error: BaseException) -> str:
    """Of a library's error, to quote in a message of ours."""
    return str(error).strip().partition("\n")[0] or type(error).__name__


def some_of(names: Sequence[str], most: int = 6) -> str:
    """A list for a message, which stays short however many there are."""
    shown = ", ".join(names[:most])
    return shown if len(names) <= most else f"{shown} and {len(names) - most:,} more"
