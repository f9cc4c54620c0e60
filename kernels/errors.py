"""What every layer raises for a user's mistake."""


class GramgapError(Exception):
    """Its message names the cause and the remedy; the command line prints it without a traceback."""


class ReadError(GramgapError, OSError):
    """A file could not be read, perhaps only for a moment."""


class DivergedError(GramgapError):
    """Training gave a loss that is not a number."""


def require(condition: bool, message: str) -> None:
    if not condition:
        raise GramgapError(message)
