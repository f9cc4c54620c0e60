"""The command line: a thin skin on the Python API. Commands import what they use when they run."""
