"""A run's plan, for benchmarks that time its parts."""

from gramgap.flows.studies.training.data import ingest_for
from gramgap.flows.studies.training.planning import Planner


def plan_of(store, settings):
    return Planner(store).plan(settings, ingest_for(store, settings))
