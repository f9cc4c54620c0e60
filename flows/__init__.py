"""Studies as graphs of steps, the Python API over them, the Prefect glue, and the command line."""
