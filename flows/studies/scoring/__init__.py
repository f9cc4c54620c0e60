"""The parts of scoring a model that we did not train."""
