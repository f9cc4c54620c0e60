"""Draw league.png from the runs of `gramgap sweep sweeps/league.toml --name league`."""

import re
from pathlib import Path

import altair as alt

from gramgap.flows import api
from gramgap.queries.report.theme import THEME


def standings(epochs: int, title: str) -> alt.LayerChart:
    member = re.compile(rf"league\.([\w-]+),train\.epochs={epochs},seed=\d+")
    members = [found for found in map(member.fullmatch, api.runs()["run"]) if found]
    one_run_of = {found[1]: found[0] for found in members}  # its label serves for all seeds
    labels = {run: arm for arm, run in one_run_of.items()}
    charts = api.charts(*(found[0] for found in members), labels=labels, width=400)
    return charts["standings-at-last-probe"].properties(title=alt.Title(title, anchor="start"))


both = standings(1, "One pass") | standings(4, "Four passes")
both = both.resolve_scale(x="shared", color="independent").configure(**THEME)
both.save(Path(__file__).with_name("league.png"), scale_factor=2)
