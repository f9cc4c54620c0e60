"""The parts of recording what transformers' Trainer trains."""
