"""What takes seconds to make and is the same for every warehouse. It can be deleted at any time."""

from collections.abc import Callable
from contextlib import suppress

from platformdirs import user_cache_path

from .files import replacing


def cached_text(name: str, make: Callable[[], str]) -> str:
    path = user_cache_path("gramgap") / name
    with suppress(OSError):
        return path.read_text(encoding="utf-8")
    text = make()
    with suppress(OSError), replacing(path) as draft:  # a home that is read-only costs only the time
        draft.write_text(text, encoding="utf-8")
    return text
