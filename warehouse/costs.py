"""The costs that a run from elsewhere states of itself."""

from collections.abc import Mapping
from math import isfinite
from numbers import Real
from typing import Any

from ..kernels.errors import require

COSTS = {"parameters": round, "active_parameters": round, "flops": float, "seconds": float}


def stated_costs(costs: Mapping[str, Any]) -> dict[str, float]:
    """As a run's record holds them."""
    for key, value in costs.items():
        require(key in COSTS, f"There is no cost {key!r}. Choose from {', '.join(COSTS)}.")
        is_number = isinstance(value, Real) and not isinstance(value, bool) and isfinite(value)
        require(is_number and float(value) > 0, f"The cost {key} must be a number above zero, not {value!r}.")
        require(COSTS[key] is float or value < 1 << 62, f"No model has {value!r} {key}.")
    return {key: COSTS[key](value) for key, value in costs.items()}
