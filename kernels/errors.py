"""The one exception that every layer raises for a user's mistake."""


class GramgapError(Exception):
    """Its message names the cause and the remedy; the command line prints it without a traceback."""


def require(condition: bool, message: str) -> None:
    if not condition:
        raise GramgapError(message)
