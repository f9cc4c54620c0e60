"""Runs a study's steps as Prefect tasks, here or on Dask."""
