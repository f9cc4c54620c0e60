"""Prefect flows over the Python API."""
