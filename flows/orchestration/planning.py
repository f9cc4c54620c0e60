"""The plan of the one study that `gramgap run` trains, made while Prefect's server starts."""

from functools import cache
from typing import TYPE_CHECKING

from ...models.settings import Settings

if TYPE_CHECKING:
    from ..api.study import Study


@cache
def planned_study(settings: Settings, name: str, warehouse: str) -> "Study":
    """The flow asks again, since Prefect would send a plan among its parameters to every worker."""
    from ..api.study import Study  # it loads torch

    return Study.planned(settings, name, warehouse=warehouse)
