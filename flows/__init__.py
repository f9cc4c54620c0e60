"""The Python API, the Prefect flows over it, presets and the command line."""
