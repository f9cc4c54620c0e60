"""Figures and lists as a sentence has them."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

RIVALS = {
    "control": "the control",
    "counts": "the control mixed with n-gram counts",
    "params": "a dense model of equal parameters",
    "flops": "the control at equal FLOPs",
    "time": "the control at equal time",
}


def signed(
    value: float,
    low: float | None = None,
    high: float | None = None,
    of: str = "95% interval ",
    unit: str = "",
) -> str:
    """A difference, with its interval if it has one, to as many places as show the interval's width."""
    width = abs(value) if low is None or high is None else high - low
    places = 2 if width >= 0.05 else 3 if width >= 0.005 else 5

    def spelled(number: float) -> str:
        return f"{number:+.{places}f}".replace("-", "−")

    interval = "" if low is None or high is None else f" ({of}{spelled(low)} to {spelled(high)})"
    return spelled(value) + unit + interval


def ratio(value: float) -> str:
    return f"{value:,.{2 if value < 10 else 0}f}"


def as_text(value: Any) -> str:
    """A setting, much as --set takes it."""
    if isinstance(value, Mapping):
        return (
            "{"
            + ", ".join(f"{key} = {as_text(each)}" for key, each in value.items() if each is not None)
            + "}"
        )
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(as_text, value))}]"
    if isinstance(value, float):  # a rate times a search's factor has noise in its last digits
        value = float(f"{value:.12g}")
    return "none" if value is None else value if isinstance(value, str) else json.dumps(value)


def listed(items: Sequence[str], joint: str = "and") -> str:
    return f" {joint} ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def capitalised(sentence: str) -> str:
    return sentence[:1].upper() + sentence[1:]
