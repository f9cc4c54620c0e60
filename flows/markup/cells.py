"""A table's value as plain text."""

from ..progress import printable

DECIMALS = 4


def cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.{DECIMALS}f}" if value == 0 or abs(value) >= 0.01 else f"{value:.3g}"
    return "" if value is None else printable(value)
